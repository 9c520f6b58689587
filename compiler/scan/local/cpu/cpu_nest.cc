#include "compiler/scan/local/cpu/cpu_nest.h"

#include <algorithm>

#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/origin.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/memory/recompute_in_spans.h"
#include "compiler/passes/simplify/lower_contractions.h"
#include "compiler/scan/local/nest.h"
#include "compiler/scan/strategy.h"

namespace lmc {
namespace {

// Of the elements that follow from the carries: for each one of a step's inputs and outputs, and in
// all steps. Fewer than that fit in the cache anyway.
constexpr double kLeastComputedPerMoved = 8;
constexpr double kLeastComputed = 1 << 20;
// The gradient of more weights is better left to one matmul behind the loop.
constexpr double kMostWeights = 64;
// A step of the gradient has about three such values in use.
constexpr int64_t kMostElements = 4096;
// A smaller state is cut for the threads' sake, while a step still has enough work.
constexpr int64_t kEnoughTasks = 16;
constexpr int64_t kLeastElements = 1024;
// A cut across rows leaves them whole vectors.
constexpr int64_t kShortestRow = 64;

double elements_of(Value value) { return static_cast<double>(value.type().elements().bound()); }

bool is_weight(Value value, Scan scan) {
  if (const Node* repeated = value.made_by(kBroadcast)) value = repeated->operand(0);
  return !scan.body().defines(value) && elements_of(value) > kMostWeights;
}

bool runs_well_in_a_task(const Node& node, Scan scan) {
  if (!is_product(node)) return !is_opaque(node) && !node.is(kGather);
  return !repays_a_library(Contraction::of(node)) &&
         std::ranges::none_of(node.operands, [&](Value x) { return is_weight(x, scan); });
}

void require_fit_for_a_task(const Node& node, Scan scan) {
  if (!runs_well_in_a_task(node, scan))
    throw Unfit("{} runs faster on all rows at once", as_written(node));
}

/// It looks only at what could not be hoisted.
void require_enough_work(Scan scan) {
  const ValueSet fed = fed_by_carries(scan);
  double computed = 0;
  for (const Node& node : scan.body().nodes) {
    if (node.results().empty() || !fed.contains(node.result()) || is_view(node)) continue;
    require_fit_for_a_task(node, scan);
    computed += elements_of(node.result());
  }
  double moved = 0;
  for (size_t i = 0; i < scan.sequence_count(); ++i) moved += elements_of(scan.slice(i));
  for (size_t i = 0; i < scan.emit_count(); ++i) moved += elements_of(scan.emit(i));
  if (computed < kLeastComputedPerMoved * moved)
    throw Unfit("a step computes few values besides its inputs and outputs");
  const auto steps = static_cast<double>(scan.steps().bound());
  if (steps < 2 || computed * steps < kLeastComputed) throw Unfit("it has little work");
}

/// The largest that divides the extent and is no more than `most`.
int64_t block_of(const Dim& extent, int64_t most) {
  int64_t block = extent.is_static() ? std::max<int64_t>(most, 1) : 1;
  while (!extent.divided_by(block)) --block;
  return block;
}

// Each task computes all of a value that lacks the axis. Of such a sequence, it also has a whole
// gradient of its own.
bool repeats_little(Scan scan, const Tasks& tasks, const Cut& cut) {
  const auto is_mostly_divided = [&](const Values& values) {
    int64_t repeated = 0;
    int64_t divided = 0;
    for (const Value value : values)
      (cut.places.contains(value) ? divided : repeated) += tasks.part_elements(value);
    return repeated <= std::max(divided / cut.count().bound(), kShortestRow);
  };
  const Values& arguments = scan.body().arguments();
  return is_mostly_divided({arguments.begin() + scan.carry_count(), arguments.end()}) &&
         is_mostly_divided(all_values(scan.body()));
}

Tasks cut_for_the_cache(Scan scan) {
  Tasks tasks;
  const Value state = largest_state(scan);
  for (Cut& cut : find_cuts(scan)) {
    const int64_t wanted =
        std::clamp(state.type().elements().bound() / kEnoughTasks, kLeastElements, kMostElements);
    const int64_t elements = tasks.part_elements(state);
    if (elements <= wanted) break;
    cut.block = block_of(cut.extent, cut.extent.bound() * wanted / elements);
    const bool shortens_rows = cut.places.at(state) == state.rank() - 1 && cut.block < kShortestRow;
    if (!shortens_rows && repeats_little(scan, tasks, cut)) tasks.cuts.push_back(std::move(cut));
  }
  return tasks;
}

}  // namespace

Values record_for_threads(Scan scan, const LocalRequest& request) {
  if (!request.is_asked_for()) require_enough_work(scan);
  trim(scan);
  const Tasks tasks = cut_for_the_cache(scan);
  if (!request.is_asked_for()) {
    for (const Node& node : scan.body().nodes) require_fit_for_a_task(node, scan);
    if (tasks.cuts.empty() && tasks.part_elements(largest_state(scan)) > kMostElements)
      throw Unfit("its state cannot be cut into parts that never meet");
  }
  const int64_t span = request.is_differentiated ? span_length(scan.steps()) : 0;
  std::string reason = request.is_asked_for()
                           ? request.reason
                           : "a step computes far more values than it reads and writes";
  reason += strf("; tasks: {}", tasks.count());
  if (span > 0) reason += strf("; the gradient computes each span of {} steps again", span);
  return record_nest(scan, tasks, {tasks.count()}, {std::string(ScanChoice::kLocal), reason},
                     [span](Scan part) {
                       write_products_as_sums(part);
                       return span > 0 ? in_spans(part, span) : part.node().results();
                     });
}

}  // namespace lmc
