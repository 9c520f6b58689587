// Comparison, logic and choice. `a > b` is recorded as `b < a`.
#include "compiler/ir/rewrite.h"
#include "compiler/ops/elementwise.h"

namespace lmc {
namespace {

Types infer_comparison(const Node& node) { return {{DType::kBool, infer_any(node)[0].shape}}; }

Types infer_bools(const Node& node) {
  for (Value operand : node.operands) {
    if (operand.dtype() != DType::kBool) reject(node, "needs bools, but got {}", describe(operand));
  }
  return infer_any(node);
}

Types infer_select(const Node& node) {
  require_operands(node, 3);
  if (node.operand(0).dtype() != DType::kBool) {
    reject(node, "the condition must be bool, but got {}", describe(node.operand(0)));
  }
  require_same_dtype(node, node.operand(1), node.operand(2));
  require_same_shape(node, node.operand(1), node.operand(2));
  require_same_shape(node, node.operand(0), node.operand(1));
  return {node.operand(1).type()};
}

}  // namespace

const RegisteredOp kEqual({
    .name = "equal",
    .operands = {"a", "b"},
    .infer = infer_comparison,
    .scalar = "{0} == {1}",
    .fold = [](Numbers x) -> double { return x[0] == x[1]; },
    .is_bounded = true,
    .onnx = "Equal",
});

const RegisteredOp kLess({
    .name = "less",
    .operands = {"a", "b"},
    .infer = infer_comparison,
    .scalar = "{0} < {1}",
    .fold = [](Numbers x) -> double { return x[0] < x[1]; },
    .is_bounded = true,
    .onnx = "Less",
});

const RegisteredOp kLessEqual({
    .name = "less_equal",
    .operands = {"a", "b"},
    .infer = infer_comparison,
    .scalar = "{0} <= {1}",
    .fold = [](Numbers x) -> double { return x[0] <= x[1]; },
    .is_bounded = true,
    .onnx = "LessOrEqual",
});

const RegisteredOp kLogicalAnd({
    .name = "logical_and",
    .operands = {"a", "b"},
    .infer = infer_bools,
    .scalar = "{0} & {1}",
    .fold = [](Numbers x) -> double { return x[0] != 0 && x[1] != 0; },
    .is_bounded = true,
    .onnx = "And",
});

const RegisteredOp kLogicalOr({
    .name = "logical_or",
    .operands = {"a", "b"},
    .infer = infer_bools,
    .scalar = "{0} | {1}",
    .fold = [](Numbers x) -> double { return x[0] != 0 || x[1] != 0; },
    .is_bounded = true,
    .onnx = "Or",
});

const RegisteredOp kLogicalXor({
    .name = "logical_xor",
    .operands = {"a", "b"},
    .infer = infer_bools,
    .scalar = "{0} != {1}",
    .fold = [](Numbers x) -> double { return x[0] != x[1]; },
    .is_bounded = true,
    .onnx = "Xor",
});

const RegisteredOp kLogicalNot({
    .name = "logical_not",
    .operands = {"x"},
    .infer = infer_bools,
    .scalar = "!{0}",
    .fold = [](Numbers x) -> double { return x[0] == 0; },
    .is_bounded = true,
    .onnx = "Not",
});

const RegisteredOp kSelect({
    .name = "select",
    .infer = infer_select,
    .gradient =
        [](const Node& node, const Values& dy) {
          const Value condition = node.operand(0);
          return Values{Value(), select(condition, dy[0], 0), select(condition, 0, dy[0])};
        },
    .linear = Linear::kInAll,
    .control = 0,
    .scalar = "{0} ? {1} : {2}",
    .fold = [](Numbers x) { return x[0] != 0 ? x[1] : x[2]; },
    .onnx = "Where",
});

Value equal(Operand a, Operand b) { return elementwise(kEqual, a, b); }
Value not_equal(Operand a, Operand b) { return equal(equal(a, b), 0); }
Value operator==(Value a, Number b) { return equal(a, b); }
Value operator==(Number a, Value b) { return equal(a, b); }
Value operator!=(Value a, Number b) { return not_equal(a, b); }
Value operator!=(Number a, Value b) { return not_equal(a, b); }
Comparison::operator Value() const { return wants_equal_ ? equal(a_, b_) : not_equal(a_, b_); }
Value operator<(Operand a, Operand b) { return elementwise(kLess, a, b); }
Value operator<=(Operand a, Operand b) { return elementwise(kLessEqual, a, b); }
Value operator>(Operand a, Operand b) { return b < a; }
Value operator>=(Operand a, Operand b) { return b <= a; }
Value logical_and(Operand a, Operand b) { return elementwise(kLogicalAnd, a, b); }
Value logical_or(Operand a, Operand b) { return elementwise(kLogicalOr, a, b); }
Value logical_xor(Operand a, Operand b) { return elementwise(kLogicalXor, a, b); }
Value logical_not(Value x) { return elementwise(kLogicalNot, x); }

Value select(Value condition, Operand if_true, Operand if_false) {
  const Type type{common_dtype(kSelect, if_true, if_false),
                  common_shape(kSelect, {condition, if_true, if_false})};
  return create(kSelect,
                {broadcast(condition, type.shape), conform(if_true, type), conform(if_false, type)})
      .result();
}

}  // namespace lmc
