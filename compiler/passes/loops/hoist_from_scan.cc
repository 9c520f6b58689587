#include "compiler/passes/loops/hoist_from_scan.h"

#include <algorithm>

#include "compiler/analysis/all_steps.h"
#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/dead_code.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/custom_gradient.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

bool is_worth_hoisting(const Node& node) {
  // It costs nothing outside, and inside it hides the axis of heads.
  if (node.is(kReshape) && !node.operand(0).node()) return !changes_only_ones(node);
  return has_axis(node, AxisUse::Kind::kReduced) || has_axis(node, AxisUse::Kind::kIndexed);
}

/// The nodes that can be computed for all steps before the loop starts, in order.
std::vector<Node*> find_sequence_work(const Scan& scan, const Leaving& leaving) {
  ValueSet known;
  const auto is_known = [&](Value value) {
    return !scan.body().defines(value) || sequence_of(scan, value) || known.contains(value);
  };
  std::vector<Node*> work;
  for (Node& node : scan.body().nodes) {
    if (can_run_over_all_steps(scan, node) && std::ranges::all_of(node.operands, is_known) &&
        leaving.may(node)) {
      known.insert(node.result());
      work.push_back(&node);
    }
  }
  return work;
}

const RegisteredPass kPass({
    .name = "hoist-from-scan",
    .summary = "move work that no carry feeds in front of the loop",
    .run = on_each_function<hoist_from_scan>,
});

}  // namespace

void hoist_from_scan(Function& function) {
  for (Scan scan : scans_inside_out(function.body)) hoist_from(scan);
  eliminate_dead_code(function.body);
}

void hoist_invariants(Scan scan) {
  Region& body = scan.body();
  rewrite(body, [&](Node& node) -> std::optional<Values> {
    const auto varies = [&](Value value) { return body.defines(value); };
    if (node.parent() != &body || std::ranges::any_of(inputs(node), varies)) return std::nullopt;
    if (node.is(kBackwardArgument))
      return std::nullopt;  // A gradient varies, if its value does not.
    const InsertionPoint before(scan.node());
    ValueMap map;
    return clone(node, map).results();
  });
}

// Builds all that could leave; what no hoisted op needs is dead code, and goes with the originals.
void hoist_sequence_work(Scan scan, const Leaving& leaving) {
  const InsertionPoint before(scan.node());
  ValueMap sequences;
  for (size_t i = 0; i < scan.sequence_count(); ++i) sequences[scan.slice(i)] = scan.sequence(i);
  ValueMap slices;
  for (const Node* node : find_sequence_work(scan, leaving)) {
    const Value result = node->result();
    const Value stacked = over_all_steps(scan, *node, [&](Value x) { return sequences.at(x); });
    if (stacked.name().empty()) stacked.named(result.name());
    sequences[result] = stacked;
    if (leaving.wants_to(*node)) slices[result] = scan.add_sequence(stacked).named(result.name());
  }
  replace_uses(scan.body(), slices);
}

void hoist_from(Scan scan) {
  // A thread block's kernel hoists for itself. Here, a broadcast would enlarge a weight's gradient.
  if (awaits_differentiation(scan.body()) || is_on_chip(scan.node())) return;
  hoist_invariants(scan);
  if (!keeps_its_work(scan.node())) hoist_sequence_work(scan, {is_worth_hoisting});
}

}  // namespace lmc
