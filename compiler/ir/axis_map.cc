#include "compiler/ir/axis_map.h"

#include <algorithm>

#include "compiler/ir/op_def.h"

namespace lmc {

AxisMap axis_map(const Node& node, size_t operand) {
  if (node.op().axes) return node.op().axes(node, operand);
  const Value x = node.operand(operand);
  return node.op().is_elementwise() ? keep_axes_from(0, x) : AxisMap(x.rank());
}

AxisMap keep_axes_from(int64_t first, Value operand) {
  AxisMap map;
  for (int64_t axis = 0; axis < operand.rank(); ++axis) map.push_back(AxisUse::kept(first + axis));
  return map;
}

bool has_axis(const Node& node, AxisUse::Kind kind) {
  for (size_t i = 0; i < node.operands.size(); ++i) {
    if (std::ranges::count(axis_map(node, i), kind, &AxisUse::kind) > 0) return true;
  }
  return false;
}

}  // namespace lmc
