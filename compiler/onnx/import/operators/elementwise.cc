// Operators that compute each element from the inputs' elements at the same index.
#include <algorithm>
#include <cmath>

#include "compiler/analysis/constants.h"
#include "compiler/builder/layers.h"
#include "compiler/ir/names.h"
#include "compiler/onnx/element_types.h"
#include "compiler/onnx/import/operators/activations.h"
#include "compiler/onnx/import/operators/operators.h"
#include "compiler/onnx/import/operators/remainders.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"

namespace lmc::onnx {
namespace {

constexpr double kMaxMultipliedPower = 64;

/// With more than two inputs, it folds them from the left.
Operator binary(std::string_view name, Value (*formula)(Value, Value), size_t max_inputs = 2) {
  return {name, max_inputs, [formula, max_inputs](Operation& op) {
            Value result = op.value(0);
            for (size_t i = 1; i < (max_inputs == 2 ? 2 : op.input_count()); ++i) {
              op.align({result, op.value(i)});
              result = formula(result, op.value(i));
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
  const Values operands{op.value(0), op.value(1), op.value(2)};
  op.align(operands);
  return {select(operands[0], operands[1], operands[2])};
}

Tensors modulo(Operation& op) {
  const Value a = op.value(0);
  const Value b = op.value(1);
  op.align({a, b});
  return {op.flag("fmod") ? truncated_remainder(a, b) : floored_remainder(a, b)};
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

Tensors convert_to(Operation& op, DType dtype, const std::optional<SmallIntegers>& small) {
  // These two bear only on 8-bit floats.
  op.flag("saturate");
  op.text("round_mode");
  const Value x = cast(op.value(0), dtype);
  return {Tensor(small ? wrap_around(x, *small) : x, small)};
}

Tensors convert(Operation& op) {
  const int64_t element_type = op.required_integer("to");
  return convert_to(op, to_dtype(element_type), small_integers(element_type));
}

Tensors convert_like(Operation& op) {
  return convert_to(op, op.input(1).type.dtype, op.input(1).small);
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
  Operators operators{
      binary("Div", [](Value a, Value b) { return a.type().is_float() ? a / b : quotient(a, b); }),
      binary(
          "Sum", [](Value a, Value b) { return a + b; }, kAnyNumber),
      binary(
          "Max", [](Value a, Value b) { return maximum(a, b); }, kAnyNumber),
      binary(
          "Min", [](Value a, Value b) { return minimum(a, b); }, kAnyNumber),
      binary("Greater", [](Value a, Value b) { return a > b; }),
      binary("GreaterOrEqual", [](Value a, Value b) { return a >= b; }),
      binary("PRelu", [](Value x, Value slope) { return select(x <= 0, slope * x, x); }),
      on_floats("Sqrt", [](Value x) { return root(x, 0.5); }),
      on_floats("Reciprocal", [](Value x) { return 1 / x; }),
      on_floats("Ceil", [](Value x) { return -floor(-x); }),
      on_floats("IsNaN", [](Value x) { return not_equal(x, x); }),
      on_floats("HardSwish", [](Value x) { return x * clamp(x / 6 + 0.5, 0, 1); }),
      {"Where", 3, where, 1},
      {"Mod", 2, modulo},
      {"Clip", 3, clip},
      {"Gelu", 1, gaussian_unit},
      {"Pow", 2, power},
      {"Cast", 1, convert, std::nullopt},
      {"CastLike", 2, convert_like, std::nullopt},
      {"Identity", 1, [](Operation& op) { return Tensors{op.input(0)}; }},
      {"Dropout", 3, dropout},
  };
  for (const Activation& activation : all_activations()) {
    if (activation.is_operator) operators.push_back(as_operator(activation));
  }
  // Those above need more than their op does.
  for (const OpDef* op : all_ops()) {
    if (op->onnx.empty() || std::ranges::count(operators, op->onnx, &Operator::name) > 0) continue;
    operators.push_back(as_operator(*op));
  }
  return operators;
}

}  // namespace lmc::onnx
