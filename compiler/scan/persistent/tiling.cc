#include "compiler/scan/persistent/tiling.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "compiler/scan/persistent/scan_time.h"
#include "compiler/scan/persistent/warpgroup_layout.h"

namespace lmc::cuda {
namespace {

using Link = Tiling::Link;

constexpr int64_t kRegisters = 255;
constexpr int64_t kRegistersForAddresses = 50;
constexpr int64_t kRegistersForRandomKeys = 14;
constexpr int64_t kRegistersPerFragment = 8;
constexpr int64_t kLeastRegistersToMultiply = 32;
constexpr int64_t kRegistersForTerms = 48;
constexpr int64_t kWordsToPlaceAnItem = 3;
// With wgmma no places are kept, and the sums are gone before the items need their registers.
constexpr int64_t kRegistersThatWarpgroupsSave = 64;
constexpr int64_t kL2LoadsInFlight = 12;
constexpr int64_t kLeastLoadsInFlight = 4;
constexpr int64_t kMailboxBytes = 10 << 20;        // A lap should stay in the L2 cache.
constexpr int64_t kCallersMailboxBytes = 4 << 20;  // These add to its peak.
constexpr int64_t kLongestLap = 512;
// However short a call is, it takes the memory of a whole lap, and the time to empty it.
constexpr int64_t kLongestBoundedLap = 32;
// A quicker step would wait for a load that was made one step ahead.
constexpr double kLoadMicroseconds = 0.6;
constexpr int64_t kLongTrip = 4;
constexpr int64_t kLeastTrips = 16;  // Their code takes that much longer to compile.

int64_t per_piece(DType dtype) { return kPieceBytes / byte_size(dtype); }

class Tiler {
 public:
  Tiler(const Recurrence& recurrence, const CompileOptions& options)
      : recurrence_(recurrence),
        target_(options.target),
        precision_(options.precision),
        is_stateless_(options.is_stateless) {
    const uint64_t in_terms = recurrence.variables_of_terms();
    for (ScalarId id = 0; id < recurrence.graph.size(); ++id) {
      const Scalar& scalar = recurrence.graph[id];
      const int64_t words = ceil_div(byte_size(scalar.dtype), 4);
      if (scalar.is_draw()) reserved_ = kRegistersForAddresses + kRegistersForRandomKeys;
      if ((scalar.variables & in_terms) != 0) continue;
      if (scalar.kind == Scalar::Kind::kLoad) loaded_words_ += words;
      if (scalar.kind == Scalar::Kind::kExternal) words_per_item_ += words;
    }
    words_per_item_ += 2 * loaded_words_ + std::ssize(recurrence.emits) +
                       2 * std::ssize(recurrence.exchanges) + kWordsToPlaceAnItem;
  }

  int64_t registers_without_weights() const { return reserved_ + words_per_item_; }

  /// Nothing if the teams do not suit the scan. If they must do, registers may spill.
  std::optional<Tiling> tile(const Teams& teams, bool must_do) const {
    // Many loads in flight hide the L2 cache's latency, but the weights need the registers more.
    std::optional<Tiling> tiling;
    if (teams.link == Link::kGrid && !teams.has_warpgroups)
      tiling = tile(teams, kL2LoadsInFlight, /*must_do=*/false);
    return tiling ? tiling : tile(teams, kLeastLoadsInFlight, must_do);
  }

 private:
  std::optional<Tiling> tile(const Teams& teams, int64_t loads, bool must_do) const {
    Tiling tiling{teams, ceil_div(recurrence_.rows, teams.groups), recurrence_.heads};
    if (!share_units(tiling)) return std::nullopt;
    tiling.run = longest_run(tiling);
    if (std::ranges::any_of(recurrence_.exchanges, &Recurrence::Exchange::reduces_rows))
      pad_for_shuffles(tiling);
    for (const Recurrence::Exchange& exchange : recurrence_.exchanges) {
      tiling.exchanges.push_back(exchange.weights     ? lay_out_product(exchange, tiling, loads)
                                 : exchange.terms     ? lay_out_terms(exchange, tiling)
                                 : exchange.group > 0 ? lay_out_groups(exchange, tiling)
                                                      : lay_out_reduction(exchange, tiling));
    }
    const auto has_all_crews = [&](const Tiling::Exchange& each) {
      return each.crews == teams.crews;
    };
    if (teams.crews > 1 && !must_do && std::ranges::none_of(tiling.exchanges, has_all_crews))
      return std::nullopt;
    if (!(teams.has_warpgroups ? place_on_warpgroups(tiling, must_do)
                               : place_weights(tiling, must_do)))
      return std::nullopt;

    tiling.lap = steps_in_a_lap(tiling);
    tiling.has_scratch_mailboxes =
        is_stateless_ && tiling.link == Link::kGrid && tiling.lap < recurrence_.steps;
    tiling.microseconds = persistent_microseconds(recurrence_, tiling, target_);
    if (suits_long_trips(tiling)) tiling.trip = kLongTrip;
    return tiling;
  }

  int64_t steps_in_a_lap(const Tiling& tiling) const {
    int64_t step_bytes = 0;
    for (const Tiling::Exchange& exchange : tiling.exchanges)
      step_bytes += tiling.slot_bytes(exchange);
    if (step_bytes == 0) return recurrence_.steps;
    const int64_t longest =
        recurrence_.graph.extent(recurrence_.time).is_static() ? kLongestLap : kLongestBoundedLap;
    const int64_t room = is_stateless_ ? kCallersMailboxBytes : kMailboxBytes;
    return std::min(recurrence_.steps, std::clamp<int64_t>(room / step_bytes, 8, longest));
  }

  bool suits_long_trips(const Tiling& tiling) const {
    const auto steps = static_cast<double>(recurrence_.steps);
    return tiling.link == Link::kBlock && recurrence_.steps >= kLeastTrips * kLongTrip &&
           tiling.microseconds < kLoadMicroseconds * steps &&
           tiling.spare_registers >= 2 * (kLongTrip - 1) * loaded_words_ * tiling.items();
  }

  // False if the last block, or cluster of a grid, would be idle. In a cluster it must also send,
  // or it could fall behind.
  bool share_units(Tiling& tiling) const {
    int64_t multiple = 2;  // A lane holds two columns of a tile, and a cluster sends whole pieces.
    for (const Recurrence::Exchange& exchange : recurrence_.exchanges) {
      if (tiling.link == Link::kCluster) multiple = std::max(multiple, per_piece(exchange.dtype));
    }
    for (const auto& unit : recurrence_.units) {
      int64_t whole_groups = multiple;
      for (const Recurrence::Exchange& exchange : recurrence_.exchanges) {
        if (exchange.group > 0 && exchange.operand_width() == unit.first)
          whole_groups = std::lcm(whole_groups, exchange.group);
      }
      const int64_t share = round_up(ceil_div(unit.first, tiling.blocks), whole_groups);
      tiling.shares[unit.first] = share;
      tiling.units = std::max(tiling.units, share);
    }
    const auto reaches_last = [&](int64_t width) {
      return width > (tiling.blocks - (tiling.link == Link::kGrid ? tiling.cluster : 1)) *
                         tiling.shares[width];
    };
    if (tiling.link != Link::kCluster) return reaches_last(recurrence_.units.rbegin()->first);
    return std::ranges::any_of(recurrence_.exchanges, [&](const Recurrence::Exchange& exchange) {
      return exchange.group == 0 && std::ranges::any_of(exchange.operand, [&](const auto& part) {
               return reaches_last(part.segment.width);
             });
    });
  }

  // A run shares its loads, its stores and their addresses, but must not leave many threads idle.
  int64_t longest_run(const Tiling& tiling) const {
    const auto suits = [&](int64_t run) {
      const auto is_divided = [&](const auto& share) {
        return share.second % run == 0 && (share.first == 1 || share.first % run == 0);
      };
      const auto is_plain = [&](const Recurrence::Exchange& exchange) {
        return !exchange.terms && run * sum_bytes(exchange.dtype) <= kPieceBytes;
      };
      return std::ranges::all_of(tiling.shares, is_divided) &&
             std::ranges::all_of(recurrence_.exchanges, is_plain);
    };
    if (tiling.link == Link::kGrid && tiling.cluster > 1 && !tiling.has_warpgroups) return 1;
    return tiling.items() % 4 == 0 && suits(4) ? 4 : tiling.items() > 1 && suits(2) ? 2 : 1;
  }

  // A row takes a power of two of lanes, or whole warps. That adds items, which may allow a longer
  // run, and so fewer lanes.
  void pad_for_shuffles(Tiling& tiling) const {
    const int64_t share = tiling.units;
    const auto pad = [&] {
      const auto threads = static_cast<uint64_t>(share / tiling.run);
      tiling.units =
          tiling.run * std::min<int64_t>(std::bit_ceil(threads), round_up(threads, kLanes));
    };
    pad();
    tiling.run = longest_run(tiling);
    pad();
  }

  static int64_t mailbox_pieces(const Tiling& tiling, int64_t pieces) {
    if (tiling.link == Link::kGrid) return 0;
    return tiling.link == Link::kCluster ? 2 * pieces * tiling.rows + 1 : pieces * tiling.rows;
  }

  static int64_t sum_bytes(DType dtype) { return dtype == DType::kF64 ? 8 : 4; }

  static void lay_out_operand(const Recurrence::Exchange& exchange, Tiling::Exchange& layout) {
    for (const Recurrence::Part& part : exchange.operand) {
      layout.operand_positions.push_back(layout.pieces * per_piece(exchange.dtype));
      layout.pieces += 4 * ceil_div(part.segment.width, 4 * per_piece(exchange.dtype));
    }
  }

  Tiling::Exchange lay_out_product(const Recurrence::Exchange& exchange, const Tiling& tiling,
                                   int64_t loads) const {
    Tiling::Exchange layout{.is_on_tensor_cores = suits_tensor_cores(exchange, precision_),
                            .is_on_warpgroups = tiling.has_warpgroups};
    lay_out_operand(exchange, layout);
    for (const Recurrence::Part& part : exchange.results) {
      layout.result_positions.push_back(layout.columns);
      layout.columns += tiling.shares.at(part.segment.width);
    }
    if (tiling.has_warpgroups ||
        (tiling.link == Link::kGrid && exchange.operand_width() >= exchange.result_width())) {
      layout.split = tiling.cluster;
    }
    layout.pieces = round_up(layout.pieces, (tiling.has_warpgroups ? 2 : 4) * layout.split);
    if (tiling.has_warpgroups) {
      // Another block's memory is read quickest in one stretch, which takes a slab for each
      // segment.
      const bool is_even = std::ranges::all_of(exchange.results, [&](const auto& part) {
        return tiling.shares.at(part.segment.width) * std::ssize(exchange.results) ==
               layout.columns;
      });
      layout.slab =
          layout.columns / (is_even && layout.split > 1 ? std::ssize(exchange.results) : 1);
      return layout;
    }
    const int64_t all_tiles = ceil_div(layout.split * layout.columns, 16);
    layout.crews = std::min<int64_t>(tiling.crews, std::bit_floor<uint64_t>(all_tiles));
    layout.tiles = ceil_div(all_tiles, layout.crews);
    const int64_t crew_size = kWarps / layout.crews;
    const int64_t turns = ceil_div(layout.chunks(), crew_size);
    layout.fragments = turns * layout.tiles;
    layout.chains = layout.is_on_tensor_cores && layout.tiles * tiling.row_tiles() <= 2 ? 2 : 1;
    layout.window = std::clamp<int64_t>(loads / tiling.row_tiles(), 1, turns);
    // If they cannot all be in flight, two even rounds need fewer registers and take no longer.
    layout.window = ceil_div(turns, ceil_div(turns, layout.window));
    const int64_t column_bytes = round_up(tiling.rows, 2) * sum_bytes(exchange.dtype);
    layout.partial_sum_bytes = std::min(layout.chunks(), crew_size) *
                               (16 * layout.crews * layout.tiles + 4) * column_bytes;
    layout.shared_pieces =
        mailbox_pieces(tiling, layout.pieces) + layout.partial_sum_bytes / kPieceBytes;
    if (layout.split > 1) {
      layout.split_sum_bytes = layout.split * layout.columns * column_bytes;
      layout.shared_pieces += 2 * layout.split_sum_bytes / kPieceBytes + 1;
    }
    return layout;
  }

  static Tiling::Exchange lay_out_reduction(const Recurrence::Exchange& exchange,
                                            const Tiling& tiling) {
    const int64_t pieces = round_up(tiling.parts_in_a_row(), 4);
    return {.operand_positions = Extents(exchange.operand.size()),
            .result_positions = {0},
            .pieces = pieces,
            .shared_pieces = mailbox_pieces(tiling, pieces)};
  }

  static Tiling::Exchange lay_out_groups(const Recurrence::Exchange& exchange,
                                         const Tiling& tiling) {
    return {.shared_pieces = ceil_div(tiling.rows * tiling.units, per_piece(exchange.dtype))};
  }

  static Tiling::Exchange lay_out_terms(const Recurrence::Exchange& exchange,
                                        const Tiling& tiling) {
    Tiling::Exchange layout;
    lay_out_operand(exchange, layout);
    const int64_t results = tiling.rows * tiling.shares.at(exchange.result_width());
    while (layout.lanes < kThreads / kWarps && 2 * layout.lanes * results <= kThreads)
      layout.lanes *= 2;
    layout.shared_pieces = mailbox_pieces(tiling, layout.pieces) +
                           tiling.rows * (layout.pieces + 1) +
                           ceil_div(results, per_piece(exchange.dtype));
    return layout;
  }

  int64_t working_registers(size_t index, const Tiling& tiling) const {
    if (recurrence_.exchanges[index].terms) return kRegistersForTerms;
    if (recurrence_.exchanges[index].reduces_rows()) return 2 * tiling.pieces_of_rows();
    const Tiling::Exchange& layout = tiling.exchanges[index];
    if (layout.is_on_warpgroups) return layout.lines() / 2;
    const int64_t per_tile = layout.is_on_tensor_cores
                                 ? 4 * layout.chains
                                 : 2 * std::min<int64_t>(tiling.rows, 8) *
                                       sum_bytes(recurrence_.exchanges[index].dtype) / 4;
    return (layout.tiles * per_tile + 4 * layout.window) * tiling.row_tiles();
  }

  int64_t spare_registers(const Tiling& tiling) const {
    int64_t working = 0;
    for (size_t i = 0; i < tiling.exchanges.size(); ++i)
      working = std::max(working, working_registers(i, tiling));
    const int64_t followers = tiling.items() - tiling.items() / tiling.run;
    const int64_t for_items = tiling.items() * words_per_item_ - followers * words_shared_by_a_run_;
    return kRegisters - reserved_ - working - for_items;
  }

  bool place_on_warpgroups(Tiling& tiling, bool must_do) const {
    return (must_do || spare_registers(tiling) + kRegistersThatWarpgroupsSave >= 0) &&
           place_warpgroup_products(tiling, target_.shared_bytes_per_block);
  }

  // Registers first, as they cost nothing to read. False if shared memory cannot take the rest.
  bool place_weights(Tiling& tiling, bool must_do) const {
    constexpr int64_t kFragmentPieces = kFragmentBytes / kPieceBytes;
    int64_t pieces = 0;
    for (Tiling::Exchange& layout : tiling.exchanges)
      pieces += layout.shared_pieces += layout.fragments * kFragmentPieces;

    const int64_t spare = spare_registers(tiling);
    const int64_t excess =
        std::max<int64_t>(pieces - target_.shared_bytes_per_block / kPieceBytes, 0);
    const int64_t needed = ceil_div(excess, kFragmentPieces);
    if (!must_do && spare < needed * kRegistersPerFragment) return false;

    int64_t room = std::max(spare / kRegistersPerFragment, needed);
    for (Tiling::Exchange& layout : tiling.exchanges) {
      layout.in_registers = std::min(layout.fragments, room);
      room -= layout.in_registers;
      layout.shared_pieces -= layout.in_registers * kFragmentPieces;
      tiling.shared_bytes += layout.shared_pieces * kPieceBytes;
    }
    tiling.spare_registers = room * kRegistersPerFragment;
    return tiling.shared_bytes <= target_.shared_bytes_per_block;
  }

  const Recurrence& recurrence_;
  const Target& target_;
  Precision precision_;
  bool is_stateless_;

  int64_t reserved_ = kRegistersForAddresses;
  int64_t loaded_words_ = 0;
  int64_t words_per_item_ = 0;
  int64_t words_shared_by_a_run_ = kWordsToPlaceAnItem + std::ssize(recurrence_.exchanges);
};

}  // namespace

int64_t Tiling::pieces_of_rows() const {
  constexpr int64_t kReadByEach = 4;  // as in device/reduction.cuh
  const int64_t parts = parts_in_a_row();
  return items() / run *
         (parts <= kReadByEach ? parts : ceil_div(parts, std::min(units / run, kLanes)));
}

std::string to_string(const Tiling& tiling) {
  constexpr std::array kTeams{"{}", "a cluster of {}", "{} that meet in the L2 cache"};
  std::string text =
      strf("{} of {}, each on {}", counted(tiling.groups, "group"), counted(tiling.rows, "row"),
           strf(kTeams.at(static_cast<size_t>(tiling.link)), counted(tiling.blocks, "block")));
  if (tiling.heads > 1) text = strf("{} with {}", counted(tiling.heads, "head"), text);
  if (tiling.link == Link::kGrid && tiling.cluster > 1)
    text += strf(", products split over {}", tiling.cluster);
  if (tiling.crews > 1) text += strf(", with {} crews of warps", tiling.crews);
  if (tiling.has_warpgroups) text += ", with wgmma";
  int64_t fragments = 0;
  int64_t in_registers = 0;
  for (const Tiling::Exchange& exchange : tiling.exchanges) {
    fragments += exchange.fragments;
    in_registers += exchange.in_registers;
  }
  if (fragments > 0)
    text += strf("; {}% of the weights in registers", 100 * in_registers / fragments);
  return text;
}

Tiling tile(const Recurrence& recurrence, const Teams& teams, const CompileOptions& options) {
  std::optional<Tiling> tiling = Tiler(recurrence, options).tile(teams, /*must_do=*/true);
  if (!tiling) throw InternalError("a scan does not fit the teams that its sketch fitted");
  return std::move(*tiling);
}

namespace {

std::vector<Tiling> try_all_teams(const Recurrence& recurrence, const CompileOptions& options) {
  const Tiler tiler(recurrence, options);
  std::vector<Tiling> found;
  for (const Teams& teams : all_teams(recurrence, options)) {
    if (std::optional<Tiling> tiling = tiler.tile(teams, /*must_do=*/false))
      found.push_back(std::move(*tiling));
  }
  return found;
}

// Taking the rows away, and then the weights, shows which of them there is no room for.
Unfit lack_of_room(const Recurrence& recurrence, const CompileOptions& options) {
  int64_t bytes = 0;
  for (const Recurrence::Exchange& exchange : recurrence.exchanges)
    bytes += exchange.weight_count() * byte_size(exchange.dtype);
  const std::string room = strf("the registers and shared memory of {}",
                                counted(options.target.multiprocessors, "multiprocessor"));
  Recurrence less = recurrence;
  less.rows = 1;
  if (!try_all_teams(less, options).empty()) {
    return Unfit(
        "its {} of weights fit on chip with one row, but its {} rows and the copies of the weights "
        "that they need do not fit in {}",
        byte_count(bytes), recurrence.rows, room);
  }
  const int64_t registers = Tiler(less, options).registers_without_weights();
  if (registers > kRegisters - kLeastRegistersToMultiply) {
    return Unfit(
        "a thread would need about {} of its {} registers for one unit's carries, inputs and saved "
        "values",
        registers, kRegisters);
  }
  if (bytes == 0) return Unfit("the state of one row does not fit in {}", room);
  return Unfit("its {} of weights do not fit in {}", byte_count(bytes), room);
}

}  // namespace

std::vector<Tiling> find_tilings(const Recurrence& recurrence, const CompileOptions& options) {
  for (const Recurrence::Exchange& exchange : recurrence.exchanges) {
    if (is_short_float(exchange.dtype) && options.target.compute_capability < 80)
      throw Unfit("its {} matmul needs the tensor cores of sm_80 or later", exchange.dtype);
  }
  std::vector<Tiling> found = try_all_teams(recurrence, options);
  if (found.empty()) throw lack_of_room(recurrence, options);
  return found;
}

}  // namespace lmc::cuda
