#include "compiler/builder/scan.h"

#include <algorithm>

#include "compiler/builder/ragged.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"

namespace lmc {
namespace {

void require_present(const Values& values, std::string_view what) {
  if (std::ranges::count(values, Value()) > 0) throw Error("scan: {} is an empty Value", what);
}

Dim count_steps(const Values& sequences, const ScanOptions& options) {
  if (options.steps) return *options.steps;
  if (sequences.empty()) throw Error("scan: needs a sequence, or else the option `steps`");
  const Value first = sequences.front();
  if (first.rank() == 0) throw Error("scan: {} has no axis to run over", describe(first));
  return first.shape()[0];
}

void require_cell(Scan loop, const StockCell& wanted) {
  const std::optional<StockLayer> found = find_stock_layer(loop);
  if (found && found->cell.kind == wanted.kind &&
      std::ranges::is_permutation(found->cell.weights(), wanted.weights())) {
    return;
  }
  throw Error(
      "scan: the body is not PyTorch's {} on {} and {}, as the option `stock` says\n"
      "  to fix: leave the option out",
      to_string(wanted.kind), wanted.weight_ih, wanted.weight_hh);
}

Step record_body(Scan loop, const Values& initial_carries, const Values& sequences,
                 const ScanBody& body) {
  Values arguments;
  for (Value initial : initial_carries) arguments.push_back(loop.carry(loop.add_carry(initial)));
  for (Value sequence : sequences) arguments.push_back(loop.add_sequence(sequence));

  const InsertionPoint inside(loop.body());
  const Step step = body(arguments);
  if (step.carries.size() != initial_carries.size()) {
    throw Error("scan: has {} carries, but a step gives {}", initial_carries.size(),
                step.carries.size());
  }
  require_present(step.carries, "a step's carry");
  require_present(step.emits, "a step's emit");

  Step result;
  for (size_t i = 0; i < step.carries.size(); ++i) {
    loop.next(i) = step.carries[i];
    result.carries.push_back(loop.final(i));
  }
  for (Value emitted : step.emits) result.emits.push_back(loop.add_emit(emitted));
  kScan.infer(loop.node());  // refuses a carry that changes its type
  return result;
}

Values side_by_side(const Values& forward, const Values& backward, std::string_view what) {
  if (forward.size() != backward.size()) {
    throw Error("bidirectional: one direction has {} {}, and the other {}", forward.size(), what,
                backward.size());
  }
  Values both;
  for (size_t i = 0; i < forward.size(); ++i) both.push_back(concat({forward[i], backward[i]}));
  return both;
}

}  // namespace

Step scan(const Values& initial_carries, const Values& sequences, const ScanBody& body,
          const ScanOptions& options) {
  require_present(initial_carries, "an initial carry");
  require_present(sequences, "a sequence");
  require_present(options.reset_to, "a value of `reset_to`");
  const Dim steps = count_steps(sequences, options);
  if (options.lengths || options.resets) {
    return detail::ragged_scan(steps, initial_carries, sequences, body, options);
  }
  const Scan loop = Scan::create(steps, options.reverse);
  try {
    Step result = record_body(loop, initial_carries, sequences, body);
    if (options.stock) require_cell(loop, *options.stock);
    return result;
  } catch (...) {
    // Like any other op, a scan that is refused leaves nothing behind.
    loop.node().parent()->nodes.remove_if([&](const Node& node) { return &node == &loop.node(); });
    throw;
  }
}

Step bidirectional(const std::function<Step(bool reverse)>& run) {
  const Step forward = run(false);
  const Step backward = run(true);
  return {.carries = side_by_side(forward.carries, backward.carries, "carries"),
          .emits = side_by_side(forward.emits, backward.emits, "emits")};
}

void detail::require_argument_count(const Values& arguments, size_t count) {
  if (arguments.size() == count) return;
  throw Error("scan: the body takes {} values, but there are {} carries and sequences", count,
              arguments.size());
}

}  // namespace lmc
