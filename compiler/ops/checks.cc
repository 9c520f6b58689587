#include "compiler/ops/checks.h"

namespace lmc {

std::string describe(Value value) { return strf("{} ({})", value, value.type()); }

void require_operands(const Node& node, size_t count) {
  if (node.body) reject(node, "cannot have a body");
  if (node.operands.size() != count) {
    reject(node, "takes {} operand{}, not {}", count, count == 1 ? "" : "s", node.operands.size());
  }
}

void require_some_operands(const Node& node) {
  if (node.operands.empty()) reject(node, "needs at least one operand");
  require_operands(node, node.operands.size());
}

void require_float(const Node& node, Value operand) {
  if (!operand.type().is_float()) reject(node, "needs floats, but got {}", describe(operand));
}

void require_number(const Node& node, Value operand) {
  if (operand.dtype() == DType::kBool) reject(node, "needs numbers, but got {}", describe(operand));
}

void require_same_dtype(const Node& node, Value a, Value b) {
  if (a.dtype() != b.dtype()) {
    reject(node, "the element types of {} and {} differ; cast one", describe(a), describe(b));
  }
}

const Type& declared_type(const Node& node) {
  if (node.results().size() != 1) reject(node, "needs one result, with its type given");
  return node.result().type();
}

int64_t axis_attribute(const Node& node, const Type& type) {
  const int64_t axis = node.integer("axis");
  if (axis < 0 || axis >= type.rank()) reject(node, "{} has no axis {}", type, axis);
  return axis;
}

int64_t resolve_axis(const OpDef& op, Value x, int64_t axis) {
  if (axis < -x.rank() || axis >= x.rank()) {
    throw Error("{}: {} has no axis {}", op.name, describe(x), axis);
  }
  return axis < 0 ? axis + x.rank() : axis;
}

bool is_known_negative(const Dim& dim) { return dim.is_static() && dim.extent() < 0; }

Shape joined(Shape outer, const Shape& inner) {
  outer.insert(outer.end(), inner.begin(), inner.end());
  return outer;
}

Shape without_first(const Shape& shape) { return {shape.begin() + 1, shape.end()}; }

Shape without_last(const Shape& shape) { return {shape.begin(), shape.end() - 1}; }

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

Axes inverted(const Axes& permutation) {
  Axes inverse(permutation.size());
  for (int64_t i = 0; i < std::ssize(permutation); ++i) inverse[permutation[i]] = i;
  return inverse;
}

}  // namespace lmc
