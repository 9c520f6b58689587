// Ops that compute each element from the operands' elements at the same index.
#include <algorithm>
#include <cmath>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"

namespace lmc {
namespace {

using Numbers = std::span<const double>;

void require_same_shape(const Node& node, Value a, Value b) {
  if (a.shape() != b.shape()) {
    reject(node, "the shapes of {} and {} differ", describe(a), describe(b));
  }
}

void require_same_type(const Node& node, Value a, Value b) {
  require_same_dtype(node, a, b);
  require_same_shape(node, a, b);
}

template <size_t arity>
Types infer_any(const Node& node) {
  require_operands(node, arity);
  require_same_type(node, node.operands.front(), node.operands.back());
  return {node.operand(0).type()};
}

template <size_t arity>
Types infer_numbers(const Node& node) {
  Types types = infer_any<arity>(node);
  require_number(node, node.operand(0));
  return types;
}

template <size_t arity>
Types infer_floats(const Node& node) {
  Types types = infer_any<arity>(node);
  require_float(node, node.operand(0));
  return types;
}

Types infer_integers(const Node& node) {
  Types types = infer_numbers<2>(node);
  if (types[0].is_float()) reject(node, "needs integers, but got {}", describe(node.operand(0)));
  return types;
}

Types infer_comparison(const Node& node) { return {{DType::kBool, infer_any<2>(node)[0].shape}}; }

Types infer_select(const Node& node) {
  require_operands(node, 3);
  if (node.operand(0).dtype() != DType::kBool) {
    reject(node, "the condition must be bool, but got {}", describe(node.operand(0)));
  }
  require_same_type(node, node.operand(1), node.operand(2));
  require_same_shape(node, node.operand(0), node.operand(1));
  return {node.operand(1).type()};
}

Types infer_cast(const Node& node) {
  require_operands(node, 1);
  return {{declared_type(node).dtype, node.operand(0).shape()}};
}

// For maximum and minimum: the operand that loses gets no gradient, even of an infinite one, and a
// tie shares it.
Values route_past_loser(const Node& node, Value first_loses, Value second_loses, Value dy) {
  const Value share = select(equal(node.operand(0), node.operand(1)), dy * 0.5, dy);
  return {select(first_loses, 0, share), select(second_loses, 0, share)};
}

// Zero times an infinite slope counts as zero: a root of 0 that nothing depends on adds no NaN.
Value unless_unused(Value x, Value dy) { return select(select(x == 0, dy == 0, 0), 1, x); }

// As in PyTorch, x^0 has no slope in x, and 0^y none in y unless y is negative.
Values power_gradient(const Node& node, const Values& dy) {
  const Value x = node.operand(0);
  const Value y = node.operand(1);
  const Value base = select(y == 0, 1, unless_unused(x, dy[0]));
  const Value is_flat = select(x == 0, y >= 0, 0);
  return {dy[0] * (y * pow(base, y - 1)), dy[0] * (node.result() * log(select(is_flat, 1, x)))};
}

[[noreturn]] void refuse_broadcast(const OpDef& op, std::initializer_list<Operand> operands) {
  std::vector<std::string> values;
  for (const Operand& operand : operands) {
    if (operand.value) values.push_back(describe(operand.value));
  }
  throw Error("{}: cannot broadcast {}", op.name, join(values, " with "));
}

// NumPy's rule: trailing axes align, and an extent of 1 stretches. Numbers have no say.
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

Value expand(const Operand& operand, const Type& type) {
  if (!operand.value) return constant(operand.number, type);
  const Value x = operand.value;
  return broadcast(x.dtype() == DType::kBool ? cast(x, type.dtype) : x, type.shape);
}

Value binary(const OpDef& op, const Operand& a, const Operand& b) {
  const Type type{common_dtype(op, a, b), common_shape(op, {a, b})};
  return create(op, {expand(a, type), expand(b, type)}).result();
}

Value unary(const OpDef& op, Value x) { return create(op, {x}).result(); }

}  // namespace

// An empty Value would otherwise pass for the number 0.
Operand::Operand(Value value) : value(value) {
  if (!value) throw Error("an operand is empty");
}

// Arithmetic.

const RegisteredOp kAdd({
    .name = "add",
    .infer = infer_numbers<2>,
    .gradient =
        [](const Node&, const Values& dy) {
          return Values{dy[0], dy[0]};
        },
    .scalar = "{0} + {1}",
    .wrapping = "modular({0}) + modular({1})",
    .fold = [](Numbers x) { return x[0] + x[1]; },
});

const RegisteredOp kSubtract({
    .name = "subtract",
    .infer = infer_numbers<2>,
    .gradient =
        [](const Node&, const Values& dy) {
          return Values{dy[0], -dy[0]};
        },
    .scalar = "{0} - {1}",
    .wrapping = "modular({0}) - modular({1})",
    .fold = [](Numbers x) { return x[0] - x[1]; },
});

const RegisteredOp kMultiply({
    .name = "multiply",
    .infer = infer_numbers<2>,
    .gradient =
        [](const Node& node, const Values& dy) {
          return Values{dy[0] * node.operand(1), dy[0] * node.operand(0)};
        },
    .scalar = "{0} * {1}",
    .wrapping = "modular({0}) * modular({1})",
    .fold = [](Numbers x) { return x[0] * x[1]; },
});

const RegisteredOp kDivide({
    .name = "divide",
    .infer = infer_floats<2>,
    .gradient =
        [](const Node& node, const Values& dy) {
          const Value da = dy[0] / node.operand(1);
          return Values{da, -(da * node.result())};
        },
    .scalar = "{0} / {1}",
    .fold = [](Numbers x) { return x[0] / x[1]; },
});

// A processor traps on both of the divisors that are taken apart.
const RegisteredOp kQuotient({
    .name = "quotient",
    .infer = infer_integers,
    .scalar = "{1} == 0 ? 0 : {1} == -1 ? -modular({0}) : modular({0} / {1})",
});

const RegisteredOp kNegate({
    .name = "negate",
    .infer = infer_numbers<1>,
    .gradient = [](const Node&, const Values& dy) { return Values{-dy[0]}; },
    .scalar = "-({0})",
    .wrapping = "-modular({0})",
    .fold = [](Numbers x) { return -x[0]; },
});

const RegisteredOp kMaximum({
    .name = "maximum",
    .infer = infer_numbers<2>,
    .gradient =
        [](const Node& node, const Values& dy) {
          const Value a = node.operand(0);
          const Value b = node.operand(1);
          return route_past_loser(node, a < b, b < a, dy[0]);
        },
    .scalar = "max_({0}, {1})",
    .fold = [](Numbers x) { return std::isnan(x[0]) || x[0] > x[1] ? x[0] : x[1]; },
});

const RegisteredOp kMinimum({
    .name = "minimum",
    .infer = infer_numbers<2>,
    .gradient =
        [](const Node& node, const Values& dy) {
          const Value a = node.operand(0);
          const Value b = node.operand(1);
          return route_past_loser(node, b < a, a < b, dy[0]);
        },
    .scalar = "min_({0}, {1})",
    .fold = [](Numbers x) { return std::isnan(x[0]) || x[0] < x[1] ? x[0] : x[1]; },
});

const RegisteredOp kAbs({
    .name = "abs",
    .infer = infer_numbers<1>,
    .gradient =
        [](const Node& node, const Values& dy) {
          const Value x = node.operand(0);
          const Value below_zero = select(x < 0, -dy[0], 0);
          return Values{select(x > 0, dy[0], below_zero)};
        },
    .scalar = "abs_({0})",
    .fold = [](Numbers x) { return std::abs(x[0]); },
});

// Functions. Where a gradient can be written in the result it is, so the operand need not be kept.

const RegisteredOp kExp({
    .name = "exp",
    .infer = infer_floats<1>,
    .gradient = [](const Node& node, const Values& dy) { return Values{dy[0] * node.result()}; },
    .scalar = "exp_({0})",
    .fold = [](Numbers x) { return std::exp(x[0]); },
});

const RegisteredOp kLog({
    .name = "log",
    .infer = infer_floats<1>,
    .gradient = [](const Node& node, const Values& dy) { return Values{dy[0] / node.operand(0)}; },
    .scalar = "log_({0})",
    .fold = [](Numbers x) { return std::log(x[0]); },
});

const RegisteredOp kExpm1({
    .name = "expm1",
    .infer = infer_floats<1>,
    .gradient = [](const Node& node,
                   const Values& dy) { return Values{dy[0] * exp(node.operand(0))}; },
    .scalar = "expm1_({0})",
    .fold = [](Numbers x) { return std::expm1(x[0]); },
});

const RegisteredOp kLog1p({
    .name = "log1p",
    .infer = infer_floats<1>,
    .gradient = [](const Node& node,
                   const Values& dy) { return Values{dy[0] / (1 + node.operand(0))}; },
    .scalar = "log1p_({0})",
    .fold = [](Numbers x) { return std::log1p(x[0]); },
});

const RegisteredOp kPow({
    .name = "pow",
    .infer = infer_floats<2>,
    .gradient = power_gradient,
    .scalar = "pow_({0}, {1})",
    .fold = [](Numbers x) { return std::pow(x[0], x[1]); },
});

const RegisteredOp kSqrt({
    .name = "sqrt",
    .infer = infer_floats<1>,
    .gradient =
        [](const Node& node, const Values& dy) {
          return Values{dy[0] * 0.5 / unless_unused(node.result(), dy[0])};
        },
    .scalar = "sqrt_({0})",
    .fold = [](Numbers x) { return std::sqrt(x[0]); },
});

const RegisteredOp kRsqrt({
    .name = "rsqrt",
    .infer = infer_floats<1>,
    .gradient =
        [](const Node& node, const Values& dy) {
          const Value y = node.result();
          return Values{dy[0] * (y * y * y * -0.5)};
        },
    .scalar = "rsqrt_({0})",
    .fold = [](Numbers x) { return 1 / std::sqrt(x[0]); },
});

const RegisteredOp kTanh({
    .name = "tanh",
    .infer = infer_floats<1>,
    .gradient =
        [](const Node& node, const Values& dy) {
          return Values{dy[0] * (1 - node.result() * node.result())};
        },
    .scalar = "tanh_({0})",
    .fold = [](Numbers x) { return std::tanh(x[0]); },
});

const RegisteredOp kSigmoid({
    .name = "sigmoid",
    .infer = infer_floats<1>,
    .gradient =
        [](const Node& node, const Values& dy) {
          return Values{dy[0] * (node.result() * (1 - node.result()))};
        },
    .scalar = "sigmoid_({0})",
    .fold = [](Numbers x) { return 1 / (1 + std::exp(-x[0])); },
});

// Comparison and choice. `a > b` is recorded as `b < a`.

const RegisteredOp kEqual({
    .name = "equal",
    .infer = infer_comparison,
    .scalar = "{0} == {1}",
    .fold = [](Numbers x) -> double { return x[0] == x[1]; },
});

const RegisteredOp kLess({
    .name = "less",
    .infer = infer_comparison,
    .scalar = "{0} < {1}",
    .fold = [](Numbers x) -> double { return x[0] < x[1]; },
});

const RegisteredOp kLessEqual({
    .name = "less_equal",
    .infer = infer_comparison,
    .scalar = "{0} <= {1}",
    .fold = [](Numbers x) -> double { return x[0] <= x[1]; },
});

const RegisteredOp kSelect({
    .name = "select",
    .infer = infer_select,
    .gradient =
        [](const Node& node, const Values& dy) {
          const Value condition = node.operand(0);
          return Values{Value(), select(condition, dy[0], 0), select(condition, 0, dy[0])};
        },
    .scalar = "{0} ? {1} : {2}",
    .fold = [](Numbers x) { return x[0] != 0 ? x[1] : x[2]; },
});

// Copies. Whoever emits or folds an op converts to the result type, which is all that a cast does.

const RegisteredOp kCast({
    .name = "cast",
    .infer = infer_cast,
    .gradient =
        [](const Node& node, const Values& dy) {
          const DType from = node.operand(0).dtype();
          return Values{is_float(from) && is_float(dy[0].dtype()) ? cast(dy[0], from) : Value()};
        },
    .scalar = "{0}",
    .fold = [](Numbers x) { return x[0]; },
});

const RegisteredOp kStopGradient({
    .name = "stop_gradient",
    .infer = infer_any<1>,
    .scalar = "{0}",
    .fold = [](Numbers x) { return x[0]; },
});

Value operator+(Operand a, Operand b) { return binary(kAdd, a, b); }
Value operator-(Operand a, Operand b) { return binary(kSubtract, a, b); }
Value operator*(Operand a, Operand b) { return binary(kMultiply, a, b); }
Value operator/(Operand a, Operand b) { return binary(kDivide, a, b); }
Value quotient(Operand a, Operand b) { return binary(kQuotient, a, b); }
Value operator-(Value x) { return unary(kNegate, x); }
Value maximum(Operand a, Operand b) { return binary(kMaximum, a, b); }
Value minimum(Operand a, Operand b) { return binary(kMinimum, a, b); }
Value abs(Value x) { return unary(kAbs, x); }
Value exp(Value x) { return unary(kExp, x); }
Value log(Value x) { return unary(kLog, x); }
Value expm1(Value x) { return unary(kExpm1, x); }
Value log1p(Value x) { return unary(kLog1p, x); }
Value pow(Operand base, Operand exponent) { return binary(kPow, base, exponent); }
Value sqrt(Value x) { return unary(kSqrt, x); }
Value rsqrt(Value x) { return unary(kRsqrt, x); }
Value tanh(Value x) { return unary(kTanh, x); }
Value sigmoid(Value x) { return unary(kSigmoid, x); }
Value equal(Operand a, Operand b) { return binary(kEqual, a, b); }
Value not_equal(Operand a, Operand b) { return equal(equal(a, b), 0); }
Value operator==(Value a, Number b) { return equal(a, b); }
Value operator==(Number a, Value b) { return equal(a, b); }
Value operator!=(Value a, Number b) { return not_equal(a, b); }
Value operator!=(Number a, Value b) { return not_equal(a, b); }
Comparison::operator Value() const { return wants_equal_ ? equal(a_, b_) : not_equal(a_, b_); }
Value operator<(Operand a, Operand b) { return binary(kLess, a, b); }
Value operator<=(Operand a, Operand b) { return binary(kLessEqual, a, b); }
Value operator>(Operand a, Operand b) { return b < a; }
Value operator>=(Operand a, Operand b) { return b <= a; }
Value stop_gradient(Value x) { return unary(kStopGradient, x); }

Value select(Value condition, Operand if_true, Operand if_false) {
  const Type type{common_dtype(kSelect, if_true, if_false),
                  common_shape(kSelect, {condition, if_true, if_false})};
  return create(kSelect,
                {broadcast(condition, type.shape), expand(if_true, type), expand(if_false, type)})
      .result();
}

Value cast(Value x, DType dtype) {
  return x.dtype() == dtype ? x : create(kCast, {x}, {}, Type{dtype, x.shape()}).result();
}

}  // namespace lmc
