#include "compiler/scan/local/gpu/block_plan.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/backends/cuda/emit_fused.h"
#include "compiler/ir/origin.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"
#include "compiler/scan/strategy.h"

namespace lmc {
namespace {

using cuda::kThreads;

// In registers of one thread.
constexpr int64_t kMostOfOneValue = 64;
constexpr int64_t kMostKept = 96;  // The gradient keeps as many again.
constexpr int64_t kMostOfASpan = 48;
constexpr int64_t kUsualShare = 16;
// A share is this much longer along a sum that the next step waits for, to spare it shuffles.
constexpr int64_t kAwaitedLength = 8;
// In instructions of one thread, for one step.
constexpr int64_t kMostInstructions = 4096;
constexpr int64_t kToMoveAnElement = 16;
constexpr int64_t kToStartAStep = 256;
constexpr int64_t kCyclesOfASum = 150;  // that the next step waits for

constexpr int64_t kElementsOfASector = 16;
constexpr int64_t kLongestSpan = 64;
// A shorter span would save too many states, so its own go to the GPU's memory instead.
constexpr int64_t kShortestSharedSpan = 8;
constexpr int64_t kSpilledSpan = 16;
constexpr int64_t kMostBlocksTogether = 4;
// Saving is better than recomputing, where a step computes this much for each value that it saves.
constexpr int64_t kWorkWorthSaving = 32;

int64_t round_up_to_power(int64_t n) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(n)); }
int64_t round_down_to_power(int64_t n) {
  return static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(n, 1)));
}

Values moved_values(Scan scan) {
  Values moved;
  for (size_t i = 0; i < scan.sequence_count(); ++i) moved.push_back(scan.slice(i));
  for (size_t i = 0; i < scan.emit_count(); ++i) moved.push_back(scan.emit(i));
  return moved;
}

class Planner {
 public:
  Planner(Scan scan, const Target& target)
      : scan_(scan),
        target_(target),
        state_(largest_state(scan)),
        cuts_(find_cuts(scan)),
        moved_(moved_values(scan)),
        kept_(captures(scan.body())) {
    int64_t largest_carry = 0;
    for (size_t i = 0; i < scan.carry_count(); ++i) {
      saved_.push_back(scan.carry(i));
      kept_.push_back(scan.carry(i));
      largest_carry = std::max(largest_carry, scan.carry(i).type().elements().bound());
    }
    walk(scan.body(), [&](const Node& node) {
      if (!is_view(node) && !node.is(kScan)) computed_.push_back(node.result());
      if (is_long_sum(node)) saved_.push_back(node.result());
    });
    // Products of small matrices turn their axes every way, so one thread had best have them whole.
    const int64_t coupled = Tasks{cuts_}.part_elements(state_);
    is_within_threads_ = coupled == 1 || (coupled <= kMostOfOneValue &&
                                          state_.type().elements().bound() > largest_carry);
  }

  BlockPlan plan() const {
    BlockPlan plan{.tasks = best_tasks()};
    plan.state = lay_out_state(plan.tasks);
    const int64_t saved = sum(plan.tasks, saved_);
    plan.recomputes = sum(plan.tasks, computed_) < kWorkWorthSaving * saved;
    plan.span = span_of(plan);
    const int64_t to_move = plan.span * sum(plan.tasks, moved_) / kUsualShare;
    plan.threads = std::clamp<int64_t>(round_up_to_power(to_move),
                                       std::max<int64_t>(plan.state.bits() + 1, kLanes), kThreads);
    const Extents awaited = awaited_sums();
    const int64_t cycles = cost(plan.tasks) / (2 * kLanes) +
                           kCyclesOfASum * std::reduce(awaited.begin(), awaited.end());
    plan.microseconds = static_cast<double>(scan_.steps().bound() * cycles) / target_.costs.cycles;
    return plan;
  }

 private:
  static int64_t sum(const Tasks& tasks, const Values& values) {
    int64_t elements = 0;
    for (const Value value : values) elements += tasks.part_elements(value);
    return elements;
  }

  int64_t words_of(const Tasks& tasks, const Values& values) const {
    return sum(tasks, values) * ceil_div(byte_size(state_.dtype()), 4);
  }

  int64_t waves(const Tasks& tasks) const {
    return ceil_div(tasks.count().bound(), target_.multiprocessors);
  }

  /// The parts of a task that never meet.
  int64_t rows(const Tasks& tasks) const {
    return tasks.part_elements(state_) / Tasks{cuts_}.part_elements(state_);
  }

  int64_t most_workers(const Tasks& tasks) const {
    return is_within_threads_ ? std::min<int64_t>(round_up_to_power(rows(tasks)), kThreads)
                              : kThreads;
  }

  /// Why the tasks do not fit a block, or nothing.
  std::string excess(const Tasks& tasks) const {
    const int64_t threads = most_workers(tasks);
    for (const Value value : all_values(scan_.body())) {
      const Type part = tasks.part_type(value);
      if (!part.elements().is_static())
        return strf("the elements of {} meet along an axis that is bounded", as_written(value));
      if (words_of(tasks, {value}) > kMostOfOneValue * std::max(threads, kLanes))
        return strf("{} has {} elements that meet", as_written(value), part.elements());
    }
    if (words_of(tasks, kept_) > kMostKept * std::max(threads, kLanes))
      return strf("its state and its weights have {} elements that meet", sum(tasks, kept_));
    if (sum(tasks, computed_) > kMostInstructions * threads)
      return strf("a step computes {} values that meet", sum(tasks, computed_));
    return "";
  }

  /// The instructions of one step, over all lanes of the busiest multiprocessor.
  int64_t cost(const Tasks& tasks) const {
    int64_t work = 0;
    for (const Value value : computed_) {
      const int64_t elements = tasks.part_elements(value);
      work += is_within_threads_ ? ceil_div(elements, rows(tasks)) * round_up(rows(tasks), kLanes)
                                 : std::max(elements, kLanes);
    }
    const int64_t block = tasks.cuts.empty() ? 1 : tasks.cuts.back().block;
    if (!is_within_threads_) work = work * round_up_to_power(block) / block;
    for (const Value value : moved_)
      work += kToMoveAnElement * round_up(tasks.part_elements(value), kElementsOfASector);
    return waves(tasks) * (work + kToStartAStep);
  }

  // The first axes are cut into single indices, one into blocks, and the rest stay whole.
  Tasks best_tasks() const {
    std::vector<Tasks> candidates{{}};
    for (Tasks tasks; const Cut& cut : cuts_) {
      tasks.cuts.push_back(cut);
      const int64_t most = cut.extent.is_static() ? cut.extent.extent() / 2 : 1;
      for (int64_t block = std::min(most, kMostOfOneValue * kThreads); block > 0; --block) {
        if (!cut.extent.divided_by(block)) continue;
        tasks.cuts.back().block = block;
        candidates.push_back(tasks);
      }
    }
    const std::string least_excess = excess(candidates.back());
    if (!least_excess.empty())
      throw Unfit("{}, which is too much for a thread block", least_excess);
    std::erase_if(candidates, [&](const Tasks& tasks) { return !excess(tasks).empty(); });
    return std::ranges::min(candidates, {}, [&](const Tasks& tasks) { return cost(tasks); });
  }

  /// For each axis of the state, how many sums along it the next step waits for.
  Extents awaited_sums() const {
    const Values& yields = scan_.body().yields;
    const ValueSet awaited = reachable({yields.begin(), yields.begin() + scan_.carry_count()},
                                       [](Value x) { return x.node() ? sources(x) : Values(); });
    Extents sums(state_.rank());
    for (const Node& node : scan_.body().nodes) {
      if (!Reducer::of(node) || !awaited.contains(node.result()) ||
          node.operand(0).shape() != state_.shape())
        continue;
      for (const int64_t axis : node.axes("axes")) ++sums[axis];
    }
    return sums;
  }

  // A thread's share is as square as it can be, which gives it the fewest inputs and partial sums.
  ThreadLayout lay_out_state(const Tasks& tasks) const {
    const Extents extents = tasks.part_type(state_).extents();
    const int64_t elements = product(extents);
    const int64_t share =
        std::min(round_down_to_power(elements * waves(tasks) / kThreads), kUsualShare);
    const int64_t workers = std::min(round_up_to_power(std::max(ceil_div(elements, share), kLanes)),
                                     most_workers(tasks));
    // Lanes go to the axes whose sums are awaited, and then to the last.
    const Extents sums = awaited_sums();
    Axes order(sums.size());
    std::iota(order.rbegin(), order.rend(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](int64_t axis) { return sums[axis]; });
    Extents threads(extents.size(), 1);
    const auto claim_of = [&](int64_t axis) -> int64_t {
      const bool is_cut =
          std::ranges::any_of(cuts_, [&](const Cut& cut) { return cut.places.at(state_) == axis; });
      const int64_t left = ceil_div(extents[axis], threads[axis]);
      if (left == 1 || (is_within_threads_ && !is_cut)) return 0;
      return is_cut && sums[order[0]] > 0 ? kAwaitedLength * left : left;
    };
    for (int64_t used = 1; used < workers && !order.empty(); used *= 2) {
      const int64_t axis = std::ranges::max(order, {}, claim_of);
      if (claim_of(axis) > 0) threads[axis] *= 2;
    }
    ThreadLayout layout{to_shape(extents), std::vector<Spread>(extents.size()), true};
    for (int64_t stride = 1; const int64_t axis : order) {
      layout.spreads[axis] = Spread::of(extents[axis], threads[axis], stride);
      stride *= threads[axis];
    }
    return layout.reshaped(without_ones(layout.extents));
  }

  // The gradient has a span's inputs, their gradients and their partial sums in shared memory.
  int64_t span_of(const BlockPlan& plan) const {
    const int64_t moved = std::max<int64_t>(words_of(plan.tasks, moved_), 1);
    const int64_t saved = words_of(plan.tasks, saved_);
    const int64_t room = target_.shared_bytes_per_block /
                         std::min(waves(plan.tasks), kMostBlocksTogether) / sizeof(float);
    int64_t most = room / (saved + 4 * moved);
    if (most < kShortestSharedSpan && saved > 4 * moved) most = kSpilledSpan;
    const int64_t passing = plan.recomputes ? moved : moved + saved;
    const int64_t steps = scan_.steps().bound();
    most = std::clamp<int64_t>(std::min(most, kMostOfASpan * kThreads / passing), 1, kLongestSpan);
    if (steps <= most) return steps;
    // A length that divides the steps needs no last span. One must divide a bound.
    int64_t divisor = most;
    while (steps % divisor != 0) --divisor;
    return 2 * divisor > most || !scan_.steps().is_static() ? divisor : round_down_to_power(most);
  }

  Scan scan_;
  const Target& target_;
  Value state_;
  std::vector<Cut> cuts_;
  Values moved_;  // a step's inputs and outputs
  Values kept_;   // in registers, from step to step
  Values computed_;
  Values saved_;  // by each step, for its gradient
  bool is_within_threads_;
};

}  // namespace

BlockPlan BlockPlan::of(Scan scan, const Target& target) { return Planner(scan, target).plan(); }

std::string to_string(const BlockPlan& plan) {
  return strf("{} of {} threads, each for {} of the state; spans of {}",
              counted(plan.tasks.count().bound(), "block"), plan.threads, plan.state.extents,
              counted(plan.span, "step"));
}

int64_t largest_moved(Scan scan) {
  int64_t most = 0;
  for (const Value value : moved_values(scan))
    most = std::max(most, value.type().elements().bound());
  return most;
}

}  // namespace lmc
