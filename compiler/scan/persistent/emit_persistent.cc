#include "compiler/scan/persistent/emit_persistent.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "compiler/backends/cuda/emit_fused.h"
#include "compiler/backends/cuda/hopper/warpgroup.h"
#include "compiler/backends/scalar_text.h"
#include "compiler/backends/source_writer.h"
#include "compiler/scan/persistent/emit_layouts.h"
#include "compiler/scan/persistent/warpgroup_layout.h"

namespace lmc::cuda {
namespace {

using Link = Tiling::Link;
using Parts = std::vector<Recurrence::Part>;
using Outputs = std::vector<Recurrence::Output>;

constexpr std::array kLibraries{
    "scan/persistent/device/team.cuh",      "scan/persistent/device/cluster.cuh",
    "scan/persistent/device/mailbox.cuh",   "scan/persistent/device/tile.cuh",
    "scan/persistent/device/weights.cuh",   "scan/persistent/device/product.cuh",
    "scan/persistent/device/reduction.cuh", "scan/persistent/device/groups.cuh",
    "scan/persistent/device/attention.cuh"};
constexpr std::string_view kBoundedTeamLibrary = "scan/persistent/device/bounded_team.cuh";
constexpr std::string_view kWarpgroupProductLibrary =
    "scan/persistent/device/warpgroup_product.cuh";
constexpr int64_t kCacheLineWords = 16;
constexpr int kStepsToWarmAhead = 3;
constexpr int64_t kWarmedBytes = 64;  // by one request

std::vector<ScalarId> scalars_of(const Parts& parts) {
  std::vector<ScalarId> scalars;
  for (const Recurrence::Part& part : parts) scalars.push_back(part.scalar);
  return scalars;
}

// A step's time is that of its exchanges, one after another. All else that can is done in their
// shadow, between sending and receiving: the loads of the next trip, which is mostly one step, and
// the stores of this step. What is computed after the last exchange is stored in the next step's
// shadow.
//
// Every scalar is an array with an element for each of the thread's items.
class PersistentWriter {
 public:
  PersistentWriter(const Recurrence& recurrence, const Tiling& tiling, const History& history,
                   Memory& memory)
      : scan_(recurrence),
        tiling_(tiling),
        history_(history),
        memory_(memory),
        graph_(recurrence.graph),
        text_(graph_, [this](ScalarId id) { return id == scan_.time ? "" : "[l]"; }),
        items_(tiling.items()),
        steps_(graph_.extent(scan_.time)),
        batch_(graph_.extent(scan_.row)),
        teams_(ceil_div(batch_, tiling.rows) * tiling.heads),
        last_step_(source_text(steps_ - 1, "int")) {
    for (const Recurrence::Exchange& exchange : scan_.exchanges)
      levels_ = std::max(levels_, exchange.level);
    for (const Recurrence::Output& emit : scan_.emits) {
      if (levels_ > 0 && graph_[emit.store.value].level == levels_) late_emits_.push_back(emit);
    }
  }

  KernelSource write() {
    write_layouts(scan_, tiling_, out_);
    const std::vector<std::string> members = team_and_exchanges();
    out_.open("extern \"C\" __global__ void __launch_bounds__(kThreads, 1) {}",
              kernel_signature(graph_.arguments().size(), graph_.dimension_count()));
    for (size_t i = 0; i < graph_.arguments().size(); ++i) {
      out_.line("auto* const a{0} = argument<{1}>(p{0});", i,
                type_name(graph_.arguments()[i].dtype));
    }
    out_.line("{}", text_.index_type());
    out_.line("extern __shared__ uint4 shared[];");
    for (const std::string& member : members) out_.line("{}", member);
    write_prologue();
    out_.line("#pragma unroll 1");
    out_.open("for (int first = 0; first <= {}; first += {})", last_step_, tiling_.trip);
    for (ScalarId id : early_) {
      declare_trip("loaded", id);
      out_.line("EACH(k, {1}) EACH(l, {2}) loaded{0}[k][l] = early{0}[k][l];", id, tiling_.trip,
                items_ / run_of(id));
    }
    out_.open("EACH(k, {})", tiling_.trip);
    out_.line("const int step = first + k;");
    out_.line("if (k > 0 && step > {}) break;", last_step_);
    write_step();
    out_.close();
    out_.close();
    defined_ = invariants_;
    at_step(last_step_, [&] { store(late_emits_, "late"); });
    store(scan_.finals);
    out_.close();

    KernelSource source{.text = out_.text(),
                        .libraries = {kLibraries.begin(), kLibraries.end()},
                        .kind = "scan",
                        .blocks = teams_ * tiling_.blocks,
                        .threads = kThreads,
                        .shared_bytes = tiling_.shared_bytes,
                        .cluster = static_cast<int>(tiling_.cluster),
                        .co_resident = tiling_.link == Link::kGrid};
    if (!batch_.is_static()) source.libraries.push_back(kBoundedTeamLibrary);
    if (tiling_.has_warpgroups)
      source.libraries.insert(source.libraries.end(),
                              {kWarpgroupLibrary, kWarpgroupProductLibrary});
    for (const Argument& argument : graph_.arguments())
      source.arguments.push_back(argument.address);
    return source;
  }

 private:
  std::string values(const Parts& parts) const {
    std::vector<std::string> names;
    for (const Recurrence::Part& part : parts) names.push_back(text_.name(part.scalar));
    return strf("{{{}}}", join(names, ", "));
  }

  // A new parameter of the kernel, which points to that many words for each team. The kernel may
  // use any but scratch before earlier commands have ended.
  std::string workspace(std::string name, int64_t words, Section section,
                        bool needs_zeros = false) {
    const BufferId buffer = memory_.reserve(std::move(name), teams_ * (words * 8), section);
    memory_.buffers[buffer].needs_zeros = needs_zeros;
    return strf("a{}", graph_.output({.buffer = buffer}, DType::kI64));
  }

  // In global memory, for one team.
  int64_t mailbox_bytes(const Tiling::Exchange& layout) const {
    if (layout.is_on_warpgroups) return warpgroup_mailbox_bytes(tiling_, layout);
    return tiling_.lap * tiling_.slot_bytes(layout) / tiling_.teams();
  }

  // Their declarations. These add parameters, so they are made before the kernel's first line.
  std::vector<std::string> team_and_exchanges() {
    constexpr std::array kLinks{"kBlock", "kCluster", "kGrid"};
    const bool is_grid = tiling_.link == Link::kGrid;
    const std::string team =
        strf("Team<Link::{}, {}, {}, {}, {}, {}, {}, {}, {}>",
             kLinks.at(static_cast<size_t>(tiling_.link)), tiling_.blocks, tiling_.rows, scan_.rows,
             scan_.heads, tiling_.units, tiling_.run, scan_.steps, tiling_.lap);
    std::vector<std::string> lines{
        strf("using Blocks = {};", batch_.is_static() ? team : strf("BoundedTeam<{}>", team)),
        strf("Blocks team(a{}, {}, {}{});",
             graph_.output({.buffer = Memory::kFaultBuffer}, DType::kI64),
             memory_.fault_code(
                 "block {} of a persistent kernel waited in vain for the others; if other "
                 "programs share this GPU, compile with --scan stepwise"),
             is_grid ? workspace("arrivals", kCacheLineWords, Section::kState, /*needs_zeros=*/true)
                     : "nullptr",
             batch_.is_static() ? "" : ", " + source_text(batch_, "int"))};
    const Section section = tiling_.has_scratch_mailboxes ? Section::kScratch : Section::kState;
    int64_t offset = 0;
    for (size_t i = 0; i < scan_.exchanges.size(); ++i) {
      const Tiling::Exchange& layout = tiling_.exchanges[i];
      const int64_t words = mailbox_bytes(layout) / 8;
      lines.push_back(
          strf("{}<Blocks, {}, {}Mailbox> x{}(team, shared + {}, (uint4*){});",
               class_of(scan_.exchanges[i], layout), layout_name(i), is_grid ? "Global" : "Shared",
               i, offset, is_grid && words > 0 ? workspace("mailbox", words, section) : "nullptr"));
      lines.push_back(
          strf("static_assert(decltype(x{})::kSharedSize == {});", i, layout.shared_pieces));
      if (layout.is_on_warpgroups)
        lines.push_back(strf("static_assert(decltype(x{})::kGlobalSize == {});", i, words / 2));
      offset += layout.shared_pieces;
    }
    return lines;
  }

  void open_mailboxes() {
    for (size_t i = 0; i < scan_.exchanges.size(); ++i) out_.line("x{}.open();", i);
    out_.line("team.arrive();");
  }

  void write_prologue() {
    if (!tiling_.has_scratch_mailboxes) open_mailboxes();
    const bool are_settled =
        std::ranges::none_of(scan_.exchanges, [&](const Recurrence::Exchange& exchange) {
          return exchange.weights &&
                 history_.written.contains(buffer_of(exchange.weights->argument));
        });
    if (!are_settled) out_.line("await_earlier_commands();");
    for (size_t i = 0; i < scan_.exchanges.size(); ++i) {
      if (const auto& weights = scan_.exchanges[i].weights) {
        out_.line("x{}.load(a{} + {} + team.head * i64({}));", i, weights->argument,
                  weights->offset, weights->head_stride);
      }
    }
    if (are_settled) out_.line("await_earlier_commands();");
    if (tiling_.has_scratch_mailboxes) open_mailboxes();

    declare("v", scan_.row);
    declare("v", scan_.head);
    for (const auto& unit : scan_.units) declare("v", unit.second);
    out_.open("EACH(l, {})", items_);
    out_.line("{} = team.row(l);", text_.name(scan_.row));
    out_.line("{} = team.head;", text_.name(scan_.head));
    defined_.insert({scan_.row, scan_.head});
    for (const auto& [width, variable] : scan_.units) {
      out_.line("{} = team.unit<{}, {}>(l);", text_.name(variable), width,
                tiling_.shares.at(width));
      defined_.insert(variable);
    }
    out_.close();

    std::vector<ScalarId> invariants;
    for (ScalarId id : graph_.needed_by(roots(), [](ScalarId) { return false; })) {
      if (!graph_.depends_on(id, scan_.time)) invariants.push_back(id);
    }
    for (const Recurrence::Carry& carry : scan_.carries) declare("v", carry.current);
    for_each_item(invariants, [&] {
      for (const Recurrence::Carry& carry : scan_.carries) {
        out_.line("{} = {};", text_.name(carry.current), text_.name(carry.initial));
        defined_.insert(carry.current);
      }
    });
    invariants_ = defined_;
    find_early_scalars();
    for (ScalarId id : early_) declare_trip("early", id);
    for (ScalarId id : late_values()) declare("late", id);
    prefetch("0");

    out_.line("team.wait();");
  }

  void write_step() {
    if (tiling_.link == Link::kGrid && tiling_.lap < scan_.steps) {
      std::string exchanges;
      for (size_t i = 0; i < scan_.exchanges.size(); ++i) exchanges += strf(", x{}", i);
      out_.line("team.start_lap(step{});", exchanges);
    }
    // Any sooner, and the next kernel would sit on multiprocessors that other lanes can use.
    // A warp without items may be steps ahead.
    out_.line("if (step == {} && threadIdx.x == 0) let_next_command_start();", last_step_);
    bind_time("step");
    for (ScalarId id : early_) {
      declare("v", id);
      out_.line(run_of(id) > 1
                    ? "EACH(l, {0}) v{1}[l] = element_of<{2}>(loaded{1}[k][l / {3}], l % {3});"
                    : "EACH(l, {0}) v{1}[l] = loaded{1}[k][l];",
                items_, id, text_.type(id), run_of(id));
      defined_.insert(id);
    }
    for (int level = 1; level <= levels_; ++level) write_exchanges(level);
    if (levels_ == 0) write_shadow(0);

    // All are computed before any is replaced, since one carry may take another's value.
    std::vector<ScalarId> results = late_values();
    for (const Recurrence::Carry& carry : scan_.carries) results.push_back(carry.next);
    for_each_item(results, [&] {
      for (ScalarId id : late_values()) out_.line("late{0}[l] = v{0}[l];", id);
      for (const Recurrence::Carry& carry : scan_.carries) {
        out_.line("const auto next{} = {};", carry.current, text_.name(carry.next));
      }
      for (const Recurrence::Carry& carry : scan_.carries)
        out_.line("v{0}[l] = next{0};", carry.current);
    });
  }

  void write_exchanges(int level) {
    std::vector<size_t> all;
    std::vector<ScalarId> operands;
    for (size_t i = 0; i < scan_.exchanges.size(); ++i) {
      if (scan_.exchanges[i].level != level) continue;
      all.push_back(i);
      std::ranges::copy(scalars_of(scan_.exchanges[i].operand), std::back_inserter(operands));
    }
    std::vector<size_t> of_rows;
    std::vector<size_t> others;
    std::ranges::partition_copy(all, std::back_inserter(of_rows), std::back_inserter(others),
                                [&](size_t i) { return scan_.exchanges[i].reduces_rows(); });
    const auto meet_if = [&](bool is_needed) {
      if (is_needed) out_.line("__syncthreads();");
    };
    const bool shares_memory = tiling_.link != Link::kGrid && tiling_.parts_in_a_row() > 1;

    for_each_item(operands, [&] {
      for (size_t i : all)
        out_.line("x{}.contribute(step, l, {});", i, values(scan_.exchanges[i].operand));
    });
    meet_if(std::ranges::any_of(all, [&](size_t i) { return scan_.exchanges[i].group > 0; }));
    for (size_t i : all) out_.line("x{}.put(step);", i);
    meet_if(!others.empty() || shares_memory);
    for (size_t i : all) out_.line("x{}.send(step);", i);
    write_shadow(level - 1);
    for (size_t i : others) receive(i);
    if (!of_rows.empty()) out_.line("receive_rows(step, team, x{});", join(of_rows, ", x"));
    // The next step must not replace pieces that are still being read. Another level's barrier
    // would see to that.
    meet_if(!others.empty() || (shares_memory && levels_ == 1));
    for (size_t i : others) out_.line("x{}.settle(step);", i);
    for (size_t i : all) take_results(i);
  }

  void receive(size_t index) {
    const std::optional<Recurrence::Terms>& terms = scan_.exchanges[index].terms;
    if (!terms) {
      out_.line("x{}.receive(step);", index);
      return;
    }
    out_.open("x{}.receive(step, [&](int row, int unit, int index, auto operand)", index);
    out_.line("constexpr int l = 0;");
    const std::map<ScalarId, std::string_view> given{{terms->row, "row"},
                                                     {terms->unit, "unit"},
                                                     {terms->index, "index"},
                                                     {scan_.head, "team.head"}};
    for (const ScalarId id :
         graph_.needed_by({terms->term}, [&](ScalarId x) { return x == scan_.time; })) {
      out_.line("const {} v{}[] = {{{}}};", text_.type(id), id,
                given.contains(id) ? std::string(given.at(id)) : text_.expression(id));
    }
    out_.line("return {};", text_.name(terms->term));
    out_.close(");");
  }

  void take_results(size_t index) {
    const Parts& parts = scan_.exchanges[index].results;
    for (const Recurrence::Part& part : parts) declare("v", part.scalar);
    for_each_item({}, [&] {
      for (size_t i = 0; i < parts.size(); ++i) {
        out_.line("{} = x{}.result(step, l, {});", text_.name(parts[i].scalar), index, i);
        defined_.insert(parts[i].scalar);
      }
    });
  }

  void write_shadow(int level) {
    if (level == 0 && !early_.empty()) {
      out_.line("if (k == 0)");
      prefetch(strf("step + {}", tiling_.trip));
    }
    if (level == 0 && !late_emits_.empty()) {
      out_.line("if (step > 0)");
      at_step("step - 1", [&] { store(late_emits_, "late"); });
    }
    Outputs ready;
    std::ranges::copy_if(
        scan_.emits, std::back_inserter(ready),
        [&](const Recurrence::Output& emit) { return graph_[emit.store.value].level == level; });
    store(ready);
    if (level == 0 && tiling_.trip == 1 && !tiling_.has_warpgroups)
      warm_up(strf("min(step + {}, {})", kStepsToWarmAhead, last_step_));
  }

  BufferId buffer_of(int64_t argument) const { return graph_.arguments()[argument].address.buffer; }

  // Loads return in order, so one that went to memory would hold up a mailbox's loads behind it.
  // The copy engine has its own queue.
  void warm_up(const std::string& step) {
    std::vector<ScalarId> loads;
    std::vector<ScalarId> terms;
    for (ScalarId id : early_) {
      if (graph_[id].kind != Scalar::Kind::kLoad ||
          history_.fresh.contains(buffer_of(graph_[id].integer)))
        continue;
      loads.push_back(id);
      terms.insert(terms.end(), graph_[id].operands.begin(), graph_[id].operands.end());
    }
    if (loads.empty()) return;
    at_step(step, [&] {
      for_each_item(terms, [&] {
        for (ScalarId id : loads) {
          out_.line("if (l % {} == 0 && Blocks::local_unit(l) % {} == 0) warm_up(&{});",
                    tiling_.run, kWarmedBytes / byte_size(graph_[id].dtype), text_.expression(id));
        }
      });
    });
  }

  // What changes with time but not with the state, up to and including the loads.
  void find_early_scalars() {
    const std::vector<ScalarId> live = missing(roots());
    std::set<ScalarId> is_late;
    std::set<ScalarId> wanted;
    for (ScalarId id : live) {
      const auto waits = [&](ScalarId operand) {
        return is_late.contains(operand) ||
               (graph_[operand].kind == Scalar::Kind::kLoad && !invariants_.contains(operand));
      };
      const bool is_load = graph_[id].kind == Scalar::Kind::kLoad;
      if (graph_.depends_on(id, scan_.state) ||
          (!is_load && std::ranges::any_of(graph_[id].operands, waits))) {
        is_late.insert(id);
        wanted.insert(graph_[id].operands.begin(), graph_[id].operands.end());
      }
    }
    for (ScalarId root : roots()) wanted.insert(root);
    std::ranges::copy_if(live, std::back_inserter(early_), [&](ScalarId id) {
      return wanted.contains(id) && !is_late.contains(id) && !graph_[id].is_index;
    });
  }

  // For the trip that starts at `first`.
  void prefetch(const std::string& first) {
    std::vector<ScalarId> needed;
    for (ScalarId id : early_)
      std::ranges::copy(run_of(id) > 1 ? graph_[id].operands : std::vector{id},
                        std::back_inserter(needed));
    out_.line("EACH(ahead, {})", tiling_.trip);
    at_step(strf("min({} + ahead, {})", first, last_step_), [&] {
      for_each_item(needed, [&] {
        for (ScalarId id : early_) {
          out_.line(run_of(id) > 1
                        ? "if (l % {1} == 0) early{0}[ahead][l / {1}] = read_run<{1}>(&{2});"
                        : "early{0}[ahead][l] = v{0}[l];",
                    id, run_of(id), text_.expression(id));
        }
      });
    });
  }

  // A run stays packed, since a thread that unpacked it would wait for its load.
  void declare_trip(std::string_view prefix, ScalarId id) {
    out_.line(run_of(id) > 1 ? "Run<{0}, {1}> {2}{3}[{4}][{5}];" : "{0} {2}{3}[{4}][{5}];",
              text_.type(id), run_of(id), prefix, id, tiling_.trip, items_ / run_of(id));
  }

  /// How many items one instruction can move there: a run, if they lie side by side, or one.
  int64_t run_at(int64_t argument, const Index& index) const {
    const auto keeps_alignment = [&](const Dim& stride) {
      return known_factor(stride) % tiling_.run == 0;
    };
    int neighbours = 0;
    for (const auto& [term, stride] : index.terms) {
      const auto unit = std::ranges::find_if(scan_.units, [&, id = term](const auto& each) {
        return each.first > 1 && graph_.depends_on(id, each.second);
      });
      if (unit == scan_.units.end() ? !keeps_alignment(stride)
                                    : unit->second != term || stride != 1)
        return 1;
      neighbours += unit != scan_.units.end() ? 1 : 0;
    }
    const Argument& tensor = graph_.arguments()[argument];
    const bool is_aligned = keeps_alignment(index.constant) && tensor.address.is_aligned() &&
                            tiling_.run * byte_size(tensor.dtype) <= kPieceBytes;
    return neighbours == 1 && is_aligned ? tiling_.run : 1;
  }

  int64_t run_of(ScalarId id) const {
    return graph_[id].kind == Scalar::Kind::kLoad ? run_at(graph_[id].integer, graph_[id].index)
                                                  : 1;
  }

  // `kept` names arrays that already hold the values.
  void store(const Outputs& outputs, std::string_view kept = "") {
    if (outputs.empty()) return;
    std::vector<ScalarId> needed;
    for (const auto& [width, store] : outputs) {
      if (kept.empty()) needed.push_back(store.value);
      for (const auto& term : store.index.terms) needed.push_back(term.first);
    }
    for_each_item(needed, [&] {
      for (const auto& [width, store] : outputs) {
        // The run's last item stores it, when all are computed.
        const int64_t count = run_at(store.argument, store.index);
        std::vector<std::string> values;
        for (int64_t back = count; back-- > 0;)
          values.push_back(
              strf("{}{}[max(l - {}, 0)]", kept.empty() ? "v" : kept, store.value, back));
        out_.line("if (l % {0} == {1} && team.owns<{2}, {3}>(l)) write_run(&a{4}[{5}] - {1}, {6});",
                  count, count - 1, width, tiling_.shares.at(width), store.argument,
                  text_.index(store.index), join(values, ", "));
      }
    });
  }

  std::vector<ScalarId> late_values() const {
    std::set<ScalarId> values;
    for (const Recurrence::Output& emit : late_emits_) values.insert(emit.store.value);
    return {values.begin(), values.end()};
  }

  std::vector<ScalarId> roots() const {
    std::vector<ScalarId> roots;
    for (const Recurrence::Carry& carry : scan_.carries)
      roots.insert(roots.end(), {carry.initial, carry.next});
    for (const Recurrence::Output& emit : scan_.emits) roots.push_back(emit.store.value);
    for (const Recurrence::Exchange& exchange : scan_.exchanges) {
      std::ranges::copy(scalars_of(exchange.operand), std::back_inserter(roots));
    }
    return roots;
  }

  std::vector<ScalarId> missing(const std::vector<ScalarId>& roots) const {
    return graph_.needed_by(roots, [&](ScalarId id) { return defined_.contains(id); });
  }

  void declare(std::string_view prefix, ScalarId id) {
    out_.line("{} {}{}[{}];", text_.type(id), prefix, id, items_);
  }

  void bind_time(const std::string& step) {
    out_.line("const index_t v{} = {};", scan_.time,
              scan_.reverse ? strf("{} - ({})", last_step_, step) : step);
    defined_.insert(scan_.time);
  }

  // A scope in which it is another step.
  template <class Body>
  void at_step(const std::string& step, Body body) {
    const std::set<ScalarId> outside = std::exchange(defined_, invariants_);
    out_.open("");
    bind_time(step);
    body();
    out_.close();
    defined_ = outside;
  }

  // Runs `body` for each of the thread's items, with the roots defined.
  template <class Body>
  void for_each_item(const std::vector<ScalarId>& roots, Body body) {
    const std::vector<ScalarId> scalars = missing(roots);
    for (ScalarId id : scalars) declare("v", id);
    out_.open("EACH_ITEM(l, Blocks)");
    for (ScalarId id : scalars) out_.line("{} = {};", text_.name(id), text_.expression(id));
    defined_.insert(scalars.begin(), scalars.end());
    body();
    out_.close();
  }

  const Recurrence& scan_;
  const Tiling& tiling_;
  const History& history_;
  Memory& memory_;
  ScalarGraph graph_;
  ScalarText text_;
  SourceWriter out_;
  int64_t items_;
  Dim steps_;
  Dim batch_;
  Formula teams_;
  std::string last_step_;
  int levels_ = 0;
  std::set<ScalarId> defined_;
  std::set<ScalarId> invariants_;  // with the carries: all that is in scope outside the loop
  std::vector<ScalarId> early_;    // computed a trip ahead
  Outputs late_emits_;             // stored a step behind
};

}  // namespace

KernelSource emit(const Recurrence& recurrence, const Tiling& tiling, const History& history,
                  Memory& memory) {
  return PersistentWriter(recurrence, tiling, history, memory).write();
}

}  // namespace lmc::cuda
