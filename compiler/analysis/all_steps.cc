#include "compiler/analysis/all_steps.h"

#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/origin.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/runs.h"

namespace lmc {

bool can_run_over_all_steps(const Scan& scan, const Node& node) {
  if (!can_run_all(node)) return false;
  const auto is_invariant = [&](size_t i) { return !scan.body().defines(node.operand(i)); };
  if (is_product(node)) return is_invariant(0) || is_invariant(1);
  const AxisMap first = axis_map(node, 0);
  return first.empty() || first.front().kind != AxisUse::Kind::kIndexed || is_invariant(0);
}

Value over_all_steps(const Scan& scan, const Node& node,
                     const std::function<Value(Value)>& stacked) {
  Runs runs{node, scan.steps(), node.operands};
  for (Value& x : runs.operands) x = scan.body().defines(x) ? stacked(x) : x;
  const Origin origin(node);
  return run_all(runs);
}

Value repeat_for_all_steps(const Scan& scan, Value invariant) {
  return broadcast(invariant, joined({scan.steps()}, invariant.shape()));
}

}  // namespace lmc
