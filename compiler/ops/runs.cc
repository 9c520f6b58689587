#include "compiler/ops/runs.h"

#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"

namespace lmc {

bool Runs::varies(size_t operand) const {
  return operands.at(operand).rank() > node.operand(operand).rank();
}

Value Runs::stacked(size_t operand) const {
  return broadcast(operands.at(operand), joined({count}, node.operand(operand).shape()));
}

Shape Runs::shape() const { return joined({count}, node.result().shape()); }

bool can_run_all(const Node& node) { return node.op().run_all || node.op().is_elementwise(); }

Value run_all(const Runs& runs) {
  const Node& node = runs.node;
  if (node.op().run_all) return node.op().run_all(runs);
  Values operands;
  for (size_t i = 0; i < node.operands.size(); ++i) operands.push_back(runs.stacked(i));
  return create(node.op(), operands, node.attributes, Type{node.result().dtype(), runs.shape()})
      .result();
}

Value run_all_or_once(const Runs& runs) {
  const Node& node = runs.node;
  for (size_t i = 0; i < runs.operands.size(); ++i) {
    if (runs.varies(i)) return run_all(runs);
  }
  return create(node.op(), runs.operands, node.attributes, node.result().type()).result();
}

Axes shifted(Axes axes) {
  for (int64_t& axis : axes) ++axis;
  return axes;
}

}  // namespace lmc
