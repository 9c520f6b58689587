#include "compiler/autodiff/differentiate.h"

#include <ranges>

#include "compiler/analysis/dead_code.h"
#include "compiler/autodiff/activity.h"
#include "compiler/autodiff/cotangents.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"

namespace lmc {
namespace {

/// The nodes whose results `node` can see, in its own region and the enclosing ones, in order.
std::vector<Node*> nodes_before(const Node& node) {
  Region& region = *node.parent();
  std::vector<Node*> nodes = region.owner ? nodes_before(*region.owner) : std::vector<Node*>();
  for (Node& other : region.nodes) {
    if (&other == &node) break;
    nodes.push_back(&other);
  }
  return nodes;
}

Values expand(const Node& request) {
  const Value loss = request.operand(0);
  const Values inputs(request.operands.begin() + 1, request.operands.end());
  const std::vector<Node*> forward = nodes_before(request);
  const ValueSet active = find_active(loss, inputs, *request.parent());

  Cotangents cotangents(active);
  cotangents.add(loss, constant(1, loss.type()));
  for (Node* node : forward | std::views::reverse) cotangents.propagate(*node);

  Values gradients;
  for (Value input : inputs) gradients.push_back(cotangents.or_zeros(input));
  return gradients;
}

}  // namespace

void differentiate(Function& function) {
  const bool changed = rewrite(function.body, [](Node& node) -> std::optional<Values> {
    if (!node.is(kGradient)) return std::nullopt;
    return expand(node);
  });
  // A gradient rule gives all its operands' gradients, wanted or not.
  if (changed) eliminate_dead_code(function.body);
}

}  // namespace lmc
