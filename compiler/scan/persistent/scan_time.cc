#include "compiler/scan/persistent/scan_time.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "compiler/backends/cuda/emit_fused.h"
#include "compiler/backends/cuda/hopper/warpgroup.h"

namespace lmc::cuda {
namespace {

using Link = Teams::Link;

using enum Delay;

class Tally {
 public:
  Tally(const Recurrence& scan, const Tiling& tiling) : scan_(scan), tiling_(tiling) {
    once(kStart, 1);
    once(kLap, tiling.link == Link::kGrid ? ceil_div(scan.steps, tiling.lap) : 0);
    add_pointwise_work();
    std::set<int> levels;
    std::set<int> of_team;
    for (size_t i = 0; i < scan.exchanges.size(); ++i) {
      const Recurrence::Exchange& exchange = scan.exchanges[i];
      const Tiling::Exchange& layout = tiling.exchanges[i];
      levels.insert(exchange.level);
      if (exchange.group == 0) of_team.insert(exchange.level);
      add_transfer(layout);
      if (layout.is_on_warpgroups) {
        add_warpgroup_product(layout);
      } else if (exchange.weights) {
        add_product(layout, exchange.dtype);
      } else if (exchange.terms) {
        add_terms(exchange, layout);
      } else if (exchange.group > 0) {
        each_step(kInstruction, exchange.group * tiling.items());
      } else {
        add_reduction(exchange);
      }
    }
    constexpr std::array kRounds{kBlockRound, kClusterRound, kGridRound};
    each_step(kRounds.at(static_cast<size_t>(tiling.link)), std::ssize(of_team));
    each_step(kBlockRound, std::ssize(levels) - std::ssize(of_team));
  }

  Delays counts{};

 private:
  void once(Delay delay, int64_t amount) {
    counts.at(static_cast<size_t>(delay)) += static_cast<double>(amount);
  }
  void each_step(Delay delay, int64_t amount) { once(delay, amount * scan_.steps); }
  int64_t all_blocks() const { return tiling_.blocks * tiling_.teams(); }

  void add_pointwise_work() {
    constexpr int64_t kInstructionsPerAccess = 3;
    int64_t accesses = std::ssize(scan_.emits);
    int64_t instructions = 0;
    for (ScalarId id = 0; id < scan_.graph.size(); ++id) {
      const Scalar& scalar = scan_.graph[id];
      if ((scalar.variables & scan_.variables_of_terms()) != 0) continue;
      if (scalar.kind == Scalar::Kind::kApply) instructions += scalar.dtype == DType::kF64 ? 8 : 1;
      if (scalar.kind == Scalar::Kind::kLoad || scalar.kind == Scalar::Kind::kExternal) ++accesses;
    }
    each_step(kAccessedRow, tiling_.has_warpgroups ? accesses * tiling_.rows : 0);
    instructions += kInstructionsPerAccess * accesses / tiling_.run;
    each_step(kItem, tiling_.items() / tiling_.run);
    each_step(kInstruction, instructions * ceil_div(tiling_.rows * tiling_.units, kThreads / 2));
  }

  void add_transfer(const Tiling::Exchange& layout) {
    if (layout.is_on_warpgroups) return;
    const int64_t bytes = 4 * layout.chunks() * tiling_.rows * kPieceBytes;
    if (tiling_.link == Link::kCluster) each_step(kClusterByte, bytes);
    if (tiling_.link == Link::kGrid)
      each_step(kL2ByteOfAnyBlock, layout.crews * bytes * all_blocks());
    if (tiling_.link != Link::kGrid) each_step(kCrewByte, (layout.crews - 1) * bytes);
  }

  void add_product(const Tiling::Exchange& layout, DType dtype) {
    once(kWeightByte, layout.fragments * kFragmentBytes);
    if (tiling_.link == Link::kGrid)
      each_step(kPartialSector,
                tiling_.shares.rbegin()->second * byte_size(dtype) % 32 != 0 ? 1 : 0);
    const int64_t turns = layout.fragments / layout.tiles;
    each_step(kTurn, turns);
    if (tiling_.link == Link::kGrid)
      each_step(kExtraRound, std::max<int64_t>(ceil_div(turns, layout.window) - 2, 0));
    const int64_t tiles = layout.fragments * kWarps * tiling_.row_tiles();
    each_step(kTensorTile, layout.is_on_tensor_cores ? tiles : 0);
    each_step(kExactTileRow,
              layout.is_on_tensor_cores ? 0 : tiles * std::min<int64_t>(tiling_.rows, 8));
    each_step(kSpilledByte, (layout.fragments - layout.in_registers) * kFragmentBytes);
    each_step(kPartialSumByte, layout.partial_sum_bytes);
    each_step(kSplit, layout.split > 1 ? 1 : 0);
    each_step(kSplitByte, layout.split_sum_bytes);
  }

  // An instruction's time goes with its columns, but it must also read its rows.
  void add_warpgroup_product(const Tiling::Exchange& layout) {
    constexpr int64_t kLeastLines = 64;
    once(kWarpgroupWeightByte, layout.own_pieces() * layout.lines() * kPieceBytes);
    each_step(kCountedRound, 1);
    each_step(kWarpgroupPiece, ceil_div(tiling_.rows, kWarpgroupRows) * layout.own_pieces() *
                                   std::max(layout.lines(), kLeastLines));
    each_step(kCopiedByte, layout.own_pieces() * tiling_.rows * kPieceBytes);
    const int64_t sum_bytes = tiling_.rows * layout.columns * byte_size(DType::kF32);
    each_step(kPartialSumByte, layout.split * sum_bytes);
    each_step(kSplit, layout.split > 1 ? 1 : 0);
    each_step(kRemoteSumByte, (layout.split - 1) * sum_bytes);
  }

  // Each term is a load from the L2 cache and a few instructions.
  void add_terms(const Recurrence::Exchange& exchange, const Tiling::Exchange& layout) {
    constexpr int64_t kInstructionsPerTerm = 12;
    const int64_t results = tiling_.rows * tiling_.shares.at(exchange.result_width());
    const int64_t terms = scan_.graph.extent(exchange.terms.value().index).extent();
    each_step(kInstruction, kInstructionsPerTerm * ceil_div(results * layout.lanes, kThreads) *
                                ceil_div(terms, layout.lanes));
  }

  void add_reduction(const Recurrence::Exchange& exchange) {
    each_step(kReductionTurn, std::ssize(exchange.results) * tiling_.items() / tiling_.run);
    each_step(kMailedReduction, tiling_.parts_in_a_row() > 1 ? 1 : 0);
    if (tiling_.link == Link::kGrid) each_step(kGridReductionTurn, tiling_.pieces_of_rows());
  }

  const Recurrence& scan_;
  const Tiling& tiling_;
};

}  // namespace

Delays count_delays(const Recurrence& scan, const Tiling& tiling, const Target& target) {
  const int64_t waves = ceil_div(tiling.teams() * tiling.blocks / tiling.cluster,
                                 target.clusters_at_once(tiling.cluster));
  Delays counts = Tally(scan, tiling).counts;
  for (double& count : counts) count *= static_cast<double>(waves);
  return counts;
}

double persistent_microseconds(const Recurrence& scan, const Tiling& tiling, const Target& target) {
  const Delays counts = count_delays(scan, tiling, target);
  return std::inner_product(counts.begin(), counts.end(), target.costs.nanoseconds.begin(), 0.0) /
         1e3;
}

}  // namespace lmc::cuda
