#include "compiler/ops/elementwise.h"

#include "compiler/ir/rewrite.h"

namespace lmc {
namespace {

[[noreturn]] void refuse_broadcast(const OpDef& op, std::initializer_list<Operand> operands) {
  std::vector<std::string> values;
  for (const Operand& operand : operands) {
    if (operand.value) values.push_back(describe(operand.value));
  }
  throw Error("{}: cannot broadcast {}", op.name, join(values, " with "));
}

}  // namespace

// An empty Value would otherwise pass for the number 0.
Operand::Operand(Value value) : value(value) {
  if (!value) throw Error("an operand is empty");
}

Types infer_any(const Node& node) {
  require_operands(node, node.op().arity());
  require_same_dtype(node, node.operands.front(), node.operands.back());
  require_same_shape(node, node.operands.front(), node.operands.back());
  return {node.operand(0).type()};
}

Types infer_numbers(const Node& node) {
  Types types = infer_any(node);
  require_number(node, node.operand(0));
  return types;
}

Types infer_floats(const Node& node) {
  Types types = infer_any(node);
  require_float(node, node.operand(0));
  return types;
}

Types infer_integers(const Node& node) {
  Types types = infer_numbers(node);
  if (types[0].is_float()) reject(node, "needs integers, but got {}", describe(node.operand(0)));
  return types;
}

void require_same_shape(const Node& node, Value a, Value b) {
  if (a.shape() != b.shape()) {
    reject(node, "the shapes of {} and {} differ", describe(a), describe(b));
  }
}

Shape common_shape(const OpDef& op, std::initializer_list<Operand> operands) {
  Shape shape;
  for (const Operand& operand : operands) {
    if (!operand.value) continue;
    const Shape& own = operand.value.shape();
    if (own.size() > shape.size()) shape.insert(shape.begin(), own.size() - shape.size(), 1);
    auto dim = shape.end() - std::ssize(own);
    for (const Dim& extent : own) {
      if (*dim == 1) *dim = extent;
      if (extent != *dim++ && extent != 1) refuse_broadcast(op, operands);
    }
  }
  return shape;
}

DType common_dtype(const OpDef& op, const Operand& a, const Operand& b) {
  if (!a.value && !b.value) throw Error("{}: needs a Value to take the type from", op.name);
  const bool second_decides = !a.value || (b.value && a.value.dtype() == DType::kBool);
  return (second_decides ? b.value : a.value).dtype();
}

Value conform(const Operand& operand, const Type& type) {
  if (!operand.value) return constant(operand.number, type);
  const Value x = operand.value;
  return broadcast(x.dtype() == DType::kBool ? cast(x, type.dtype) : x, type.shape);
}

Value elementwise(const OpDef& op, Value x) { return create(op, {x}).result(); }

Value elementwise(const OpDef& op, const Operand& a, const Operand& b) {
  const Type type{common_dtype(op, a, b), common_shape(op, {a, b})};
  return create(op, {conform(a, type), conform(b, type)}).result();
}

}  // namespace lmc
