// Elementwise arithmetic, which integers have too.
#include <cmath>

#include "compiler/ops/elementwise.h"

namespace lmc {
namespace {

// For maximum and minimum: the operand that loses gets no gradient, even of an infinite one, and a
// tie shares it.
Values route_past_loser(const Node& node, Value first_loses, Value second_loses, Value dy) {
  const Value share = select(equal(node.operand(0), node.operand(1)), dy * 0.5, dy);
  return {select(first_loses, 0, share), select(second_loses, 0, share)};
}

}  // namespace

const RegisteredOp kAdd({
    .name = "add",
    .operands = {"a", "b"},
    .infer = infer_numbers,
    .gradient =
        [](const Node&, const Values& dy) {
          return Values{dy[0], dy[0]};
        },
    .linear = Linear::kInAll,
    .scalar = "{0} + {1}",
    .wrapping = "modular({0}) + modular({1})",
    .fold = [](Numbers x) { return x[0] + x[1]; },
    .onnx = "Add",
});

const RegisteredOp kSubtract({
    .name = "subtract",
    .operands = {"a", "b"},
    .infer = infer_numbers,
    .gradient =
        [](const Node&, const Values& dy) {
          return Values{dy[0], -dy[0]};
        },
    .linear = Linear::kInAll,
    .scalar = "{0} - {1}",
    .wrapping = "modular({0}) - modular({1})",
    .fold = [](Numbers x) { return x[0] - x[1]; },
    .onnx = "Sub",
});

const RegisteredOp kMultiply({
    .name = "multiply",
    .operands = {"a", "b"},
    .infer = infer_numbers,
    .gradient =
        [](const Node& node, const Values& dy) {
          return Values{dy[0] * node.operand(1), dy[0] * node.operand(0)};
        },
    .linear = Linear::kInEach,
    .scalar = "{0} * {1}",
    .wrapping = "modular({0}) * modular({1})",
    .fold = [](Numbers x) { return x[0] * x[1]; },
    .onnx = "Mul",
});

const RegisteredOp kDivide({
    .name = "divide",
    .operands = {"a", "b"},
    .infer = infer_floats,
    .gradient =
        [](const Node& node, const Values& dy) {
          const Value da = dy[0] / node.operand(1);
          return Values{da, -(da * node.result())};
        },
    .linear = Linear::kInFirst,
    .scalar = "{0} / {1}",
    .fold = [](Numbers x) { return x[0] / x[1]; },
    .onnx = "Div",
});

// A processor traps on both of the divisors that are taken apart.
const RegisteredOp kQuotient({
    .name = "quotient",
    .operands = {"a", "b"},
    .infer = infer_integers,
    .scalar = "{1} == 0 ? 0 : {1} == -1 ? -modular({0}) : modular({0} / {1})",
    .onnx = "Div",
});

const RegisteredOp kNegate({
    .name = "negate",
    .operands = {"x"},
    .infer = infer_numbers,
    .gradient = [](const Node&, const Values& dy) { return Values{-dy[0]}; },
    .linear = Linear::kInAll,
    .scalar = "-({0})",
    .wrapping = "-modular({0})",
    .fold = [](Numbers x) { return -x[0]; },
    .onnx = "Neg",
});

const RegisteredOp kMaximum({
    .name = "maximum",
    .operands = {"a", "b"},
    .infer = infer_numbers,
    .gradient =
        [](const Node& node, const Values& dy) {
          const Value a = node.operand(0);
          const Value b = node.operand(1);
          return route_past_loser(node, a < b, b < a, dy[0]);
        },
    .scalar = "max_({0}, {1})",
    .fold = [](Numbers x) { return std::isnan(x[0]) || x[0] > x[1] ? x[0] : x[1]; },
    .onnx = "Max",
});

const RegisteredOp kMinimum({
    .name = "minimum",
    .operands = {"a", "b"},
    .infer = infer_numbers,
    .gradient =
        [](const Node& node, const Values& dy) {
          const Value a = node.operand(0);
          const Value b = node.operand(1);
          return route_past_loser(node, b < a, a < b, dy[0]);
        },
    .scalar = "min_({0}, {1})",
    .fold = [](Numbers x) { return std::isnan(x[0]) || x[0] < x[1] ? x[0] : x[1]; },
    .onnx = "Min",
});

const RegisteredOp kAbs({
    .name = "abs",
    .operands = {"x"},
    .infer = infer_numbers,
    .gradient =
        [](const Node& node, const Values& dy) {
          const Value x = node.operand(0);
          const Value below_zero = select(x < 0, -dy[0], 0);
          return Values{select(x > 0, dy[0], below_zero)};
        },
    .scalar = "abs_({0})",
    .fold = [](Numbers x) { return std::abs(x[0]); },
    .onnx = "Abs",
});

Value operator+(Operand a, Operand b) { return elementwise(kAdd, a, b); }
Value operator-(Operand a, Operand b) { return elementwise(kSubtract, a, b); }
Value operator*(Operand a, Operand b) { return elementwise(kMultiply, a, b); }
Value operator/(Operand a, Operand b) { return elementwise(kDivide, a, b); }
Value quotient(Operand a, Operand b) { return elementwise(kQuotient, a, b); }
Value operator-(Value x) { return elementwise(kNegate, x); }
Value maximum(Operand a, Operand b) { return elementwise(kMaximum, a, b); }
Value minimum(Operand a, Operand b) { return elementwise(kMinimum, a, b); }
Value abs(Value x) { return elementwise(kAbs, x); }

}  // namespace lmc
