#include "compiler/analysis/weights.h"

#include <algorithm>

#include "compiler/analysis/node_kinds.h"
#include "compiler/ops/ops.h"

namespace lmc {

FixedWeights::FixedWeights(const Module& module) {
  for (const Global& global : module.globals) {
    if (global.kind == Global::Kind::kParameter) parameters_.insert(global.name);
  }
  for (const Function& function : module.functions) {
    for (const Node& node : function.body.nodes) {
      if (node.is(kStore)) parameters_.erase(node.text("global"));
    }
  }
}

bool FixedWeights::contains(Value value) const {
  const Node* node = value.node();
  if (!node || node->is(kBroadcast)) return false;
  if (node->is(kLoad)) return parameters_.contains(node->text("global"));
  return (node->is(kCast) || only_rearranges(*node)) &&
         std::ranges::all_of(node->operands, [&](Value x) { return contains(x); });
}

}  // namespace lmc
