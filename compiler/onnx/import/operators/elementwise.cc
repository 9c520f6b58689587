// Operators that compute each element from the inputs' elements at the same index.
#include <algorithm>
#include <cmath>

#include "compiler/analysis/constants.h"
#include "compiler/builder/layers.h"
#include "compiler/ir/names.h"
#include "compiler/onnx/element_types.h"
#include "compiler/onnx/import/operators/activations.h"
#include "compiler/onnx/import/operators/operators.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"

namespace lmc::onnx {
namespace {

constexpr double kMaxMultipliedPower = 64;

// With these, one formula serves both a Value and an Integer.

Value less(Value a, Value b) { return a < b; }
Value less_or_equal(Value a, Value b) { return a <= b; }
Integer less_or_equal(const Integer& a, const Integer& b) { return !less(b, a); }
Integer logical_and(const Integer& a, const Integer& b) { return select(a, b, a); }
Integer logical_or(const Integer& a, const Integer& b) { return select(a, a, b); }
Integer logical_xor(const Integer& a, const Integer& b) { return select(a, !b, b); }
Integer logical_not(const Integer& x) { return !x; }
Value opposite(Value x) { return -x; }
Integer opposite(const Integer& x) { return 0 - x; }
Value magnitude(Value x) { return abs(x); }
Integer magnitude(const Integer& x) { return maximum(x, 0 - x); }
Integer divided(const Integer& a, const Integer& b) { return a / b; }
Value divided(Value a, Value b) { return a.type().is_float() ? a / b : quotient(a, b); }

/// Applies the formula to the values and, where they are all known, to the elements.
template <class Formula, class... Inputs>
Tensor apply(const Operation& op, const Formula& formula, const Inputs&... inputs) {
  Recorder& recorder = op.recorder();
  op.align({recorder.value_of(inputs)...});
  const Value value = formula(recorder.value_of(inputs)...);
  if (!(inputs.elements && ...) || !may_decide_shapes(value.type())) return value;
  Integers elements;
  for (int64_t i = 0; i < value.type().elements().extent(); ++i) {
    elements.push_back(formula(inputs.elements->at(i % inputs.elements->size())...));
  }
  return {value, elements};
}

template <class Formula>
Operator unary(std::string_view name, Formula formula) {
  return {name, 1, [formula](Operation& op) { return Tensors{apply(op, formula, op.input(0))}; }};
}

/// With more than two inputs, it folds them from the left.
template <class Formula>
Operator binary(std::string_view name, Formula formula, size_t max_inputs = 2) {
  return {name, max_inputs, [formula, max_inputs](Operation& op) {
            Tensor result = op.input(0);
            for (size_t i = 1; i < (max_inputs == 2 ? 2 : op.input_count()); ++i) {
              result = apply(op, formula, result, op.input(i));
            }
            return Tensors{result};
          }};
}

Operator on_floats(std::string_view name, Value (*function)(Value)) {
  return {name, 1, [function](Operation& op) { return Tensors{function(op.value(0))}; }};
}

Operator as_operator(const OpDef& definition) {
  return {definition.onnx, definition.arity(), [&definition](Operation& op) -> Tensors {
            const Value first = op.value(0);
            if (definition.arity() == 1) return {elementwise(definition, first)};
            const Value second = op.value(1);
            op.align({first, second});
            return {elementwise(definition, first, second)};
          }};
}

Operator as_operator(const Activation& activation) {
  return {activation.name, 1, [&activation](Operation& op) {
            const auto parameter = [&op](const char* name, std::optional<double> usual) {
              return usual ? op.number(name).value_or(*usual) : 0;
            };
            return Tensors{activation.apply(op.value(0), parameter("alpha", activation.alpha),
                                            parameter("beta", activation.beta))};
          }};
}

Tensors where(Operation& op) {
  const auto formula = [](auto condition, auto a, auto b) { return select(condition, a, b); };
  return {apply(op, formula, op.input(0), op.input(1), op.input(2))};
}

Tensors clip(Operation& op) {
  const auto bound = [&op](size_t input, const char* attribute) -> std::optional<Operand> {
    const std::optional<double> number = op.number(attribute);
    if (op.has_input(input)) return op.value(input);
    return number;
  };
  const std::optional<Operand> low = bound(1, "min");
  const std::optional<Operand> high = bound(2, "max");
  return {clamp(op.value(0), low, high)};
}

Tensors gaussian_unit(Operation& op) {
  const std::string form = op.text("approximate").value_or("none");
  if (form == "none") return {gelu(op.value(0))};
  if (form == "tanh") return {gelu_tanh(op.value(0))};
  throw Error("approximate must be none or tanh, not {}", quote(form));
}

// Exporters write norms and deviations as roots, and PyTorch gives those no gradient at zero.
Value root(Value x, double exponent) {
  return select(x == 0, 0, exponent == 0.5 ? sqrt(x) : pow(x, exponent));
}

/// The number in a constant of one element, also behind a cast.
std::optional<double> sole_number(Value x) {
  if (const Node* conversion = x.made_by(kCast); conversion && x.type().is_float()) {
    x = conversion->operand(0);
  }
  return x.type().elements() == 1 ? constant_value(x) : std::nullopt;
}

Tensors power(Operation& op) {
  const Value x = op.value(0);
  const Value given = op.value(1);
  op.align({x, given});
  const std::optional<double> exponent =
      given.rank() <= x.rank() ? sole_number(given) : std::nullopt;
  if (exponent > 0 && exponent < 1) return {root(x, *exponent)};
  if (exponent >= 0 && exponent <= kMaxMultipliedPower && exponent == std::trunc(*exponent)) {
    Value product = constant(1, x.type());
    for (int i = 0; i < *exponent; ++i) product = product * x;
    return {product};
  }
  if (x.type().is_float()) return {pow(x, cast(given, x.dtype()))};
  throw Error("a power of integers needs one constant exponent from 0 to {}", kMaxMultipliedPower);
}

Tensors convert_to(Operation& op, DType dtype) {
  // These two bear only on 8-bit floats.
  op.flag("saturate");
  op.text("round_mode");
  std::optional<Integers> elements = op.input(0).elements;
  if (elements && dtype == DType::kBool) {
    for (Integer& element : *elements) element = !equal(element, 0);
  }
  return {Tensor(cast(op.value(0), dtype), elements)};
}

Tensors dropout(Operation& op) {
  // Outside training it drops nothing, whatever these are.
  op.number("ratio");
  op.integer("seed");
  if (op.has_input(2) && constant_value(op.value(2)) != 0) {
    throw Error("training_mode is not supported: export the model in evaluation mode");
  }
  return {op.value(0), constant(1, {DType::kBool, op.input(0).type.shape})};
}

}  // namespace

Operators elementwise_operators() {
  const auto add = [](auto a, auto b) { return a + b; };
  Operators operators{
      binary("Add", add),
      binary("Sub", [](auto a, auto b) { return a - b; }),
      binary("Mul", [](auto a, auto b) { return a * b; }),
      binary("Div", [](auto a, auto b) { return divided(a, b); }),
      binary("Sum", add, kAnyNumber),
      binary(
          "Max", [](auto a, auto b) { return maximum(a, b); }, kAnyNumber),
      binary(
          "Min", [](auto a, auto b) { return minimum(a, b); }, kAnyNumber),
      binary("Equal", [](auto a, auto b) { return equal(a, b); }),
      binary("Less", [](auto a, auto b) { return less(a, b); }),
      binary("Greater", [](auto a, auto b) { return less(b, a); }),
      binary("LessOrEqual", [](auto a, auto b) { return less_or_equal(a, b); }),
      binary("GreaterOrEqual", [](auto a, auto b) { return less_or_equal(b, a); }),
      binary("And", [](auto a, auto b) { return logical_and(a, b); }),
      binary("Or", [](auto a, auto b) { return logical_or(a, b); }),
      binary("Xor", [](auto a, auto b) { return logical_xor(a, b); }),
      unary("Not", [](auto x) { return logical_not(x); }),
      unary("Neg", [](auto x) { return opposite(x); }),
      unary("Abs", [](auto x) { return magnitude(x); }),
      on_floats("Sqrt", [](Value x) { return root(x, 0.5); }),
      on_floats("Reciprocal", [](Value x) { return 1 / x; }),
      {"Where", 3, where},
      {"Clip", 3, clip},
      {"Gelu", 1, gaussian_unit},
      {"Pow", 2, power},
      {"Cast", 1,
       [](Operation& op) { return convert_to(op, to_dtype(op.required_integer("to"))); }},
      {"CastLike", 2, [](Operation& op) { return convert_to(op, op.input(1).type.dtype); }},
      {"Identity", 1, [](Operation& op) { return Tensors{op.input(0)}; }},
      {"Dropout", 3, dropout},
  };
  for (const Activation& activation : all_activations()) {
    if (activation.is_operator) operators.push_back(as_operator(activation));
  }
  // Those above need more than their op does: most of them also compute shapes.
  for (const OpDef* op : all_ops()) {
    if (op->onnx.empty() || std::ranges::count(operators, op->onnx, &Operator::name) > 0) continue;
    operators.push_back(as_operator(*op));
  }
  return operators;
}

}  // namespace lmc::onnx
