// Exponentials, logarithms, powers and roots. Where a gradient can be written in the result it is,
// so the operand need not be kept.
#include <cmath>

#include "compiler/ops/elementwise.h"

namespace lmc {
namespace {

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

// These two keep their accuracy near 0.

Value expand_expm1(const Node& node) {
  const Value x = node.operand(0);
  const Value half = tanh(x * 0.5);
  return half * (exp(x) + 1);
}

Value expand_log1p(const Node& node) {
  const Value x = node.operand(0);
  const Value sum = 1 + x;
  const Value lost = (x - (sum - 1)) / sum;
  const Value correction = select(equal(lost, lost), lost, 0);
  return log(sum) + correction;
}

}  // namespace

// e^x = 2^(n-1) 2e^r with |r| <= ln(2) / 2, since 2^n itself may not be a float.
const RegisteredOp kExp({
    .name = "exp",
    .operands = {"x"},
    .infer = infer_floats,
    .gradient = [](const Node& node, const Values& dy) { return Values{dy[0] * node.result()}; },
    .scalar = "exp_({0})",
    .fold = [](Numbers x) { return std::exp(x[0]); },
    .onnx = "Exp",
    .function = {.library = "exp",
                 .cpu_f32 = R"(
  // Adding this leaves the exponent of 2^(n-1) in the low bits. The least x gives that of zero.
  constexpr float kRound = 0x1.8p23f + 126;
  x = x < -87.5f ? -87.5f : x;
  x = x > 89.0f ? 89.0f : x;
  const float shifted = fma_(x, 1.44269504f, kRound);
  const float n = shifted - kRound;
  const float r = fma_(n, 2.12194440e-4f, fma_(n, -0.693359375f, x));
  return polynomial(r, 2.0f, 2.0f, 0.999999881f, 0.333330423f, 0.083336778f, 0.0167374723f,
                    0.00276291207f) *
         bit_cast<float>(bit_cast<unsigned>(shifted) << 23);
)",
                 .cuda_fast = R"(
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * 1.44269504f));
  return x;
)"},
});

// x = 2^n m with m near 1, and log m = 2 atanh((m - 1) / (m + 1)).
const RegisteredOp kLog({
    .name = "log",
    .operands = {"x"},
    .infer = infer_floats,
    .gradient = [](const Node& node, const Values& dy) { return Values{dy[0] / node.operand(0)}; },
    .scalar = "log_({0})",
    .fold = [](Numbers x) { return std::log(x[0]); },
    .onnx = "Log",
    .function = {.library = "log", .cpu_f32 = R"(
  constexpr int kRootHalf = 0x3F3504F3;
  const int n = (bit_cast<int>(x) - kRootHalf) >> 23;
  const float m = bit_cast<float>(bit_cast<int>(x) - (n << 23));
  const float s = (m - 1.0f) / (m + 1.0f);
  const float z = s * s;
  const float series = 2.0f + z * (2.0f / 3 + z * (2.0f / 5 + z * (2.0f / 7 + z * (2.0f / 9))));
  const float finite = float(n) * 0.693147181f + s * series;
  return x == 0                 ? -__builtin_inff()
         : x < 0                ? __builtin_nanf("")
         : x < __builtin_inff() ? finite
                                : x;
)"},
});

const RegisteredOp kExpm1({
    .name = "expm1",
    .operands = {"x"},
    .infer = infer_floats,
    .gradient = [](const Node& node,
                   const Values& dy) { return Values{dy[0] * exp(node.operand(0))}; },
    .scalar = "expm1_({0})",
    .fold = [](Numbers x) { return std::expm1(x[0]); },
    .expand = expand_expm1,
    .function = {.library = "expm1", .cpu_f32 = R"(
  const float series = polynomial(x, 1.0f / 2, 1.0f / 6, 1.0f / 24, 1.0f / 120, 1.0f / 720,
                                  1.0f / 5040, 1.0f / 40320);
  const float near = fma_(x * x, series, x);
  const float far = exp_(x) - 1.0f;
  return __builtin_copysignf(__builtin_fabsf(x) < 0.5f ? near : far, x);
)"},
});

// The second term gives back what rounding 1 + x took away.
const RegisteredOp kLog1p({
    .name = "log1p",
    .operands = {"x"},
    .infer = infer_floats,
    .gradient = [](const Node& node,
                   const Values& dy) { return Values{dy[0] / (1 + node.operand(0))}; },
    .scalar = "log1p_({0})",
    .fold = [](Numbers x) { return std::log1p(x[0]); },
    .expand = expand_log1p,
    .function = {.library = "log1p", .cpu_f32 = R"(
  const float sum = 1.0f + x;
  const float lost = (x - (sum - 1.0f)) / sum;
  return __builtin_copysignf(log_(sum) + (lost == lost ? lost : 0.0f), x);
)"},
});

const RegisteredOp kPow({
    .name = "pow",
    .operands = {"base", "exponent"},
    .infer = infer_floats,
    .gradient = power_gradient,
    .scalar = "pow_({0}, {1})",
    .fold = [](Numbers x) { return std::pow(x[0], x[1]); },
    .onnx = "Pow",
    .function = {.library = "pow"},
});

const RegisteredOp kSqrt({
    .name = "sqrt",
    .operands = {"x"},
    .infer = infer_floats,
    .gradient =
        [](const Node& node, const Values& dy) {
          return Values{dy[0] * 0.5 / unless_unused(node.result(), dy[0])};
        },
    .scalar = "sqrt_({0})",
    .fold = [](Numbers x) { return std::sqrt(x[0]); },
    .onnx = "Sqrt",
    .function = {.library = "sqrt"},
});

const RegisteredOp kRsqrt({
    .name = "rsqrt",
    .operands = {"x"},
    .infer = infer_floats,
    .gradient =
        [](const Node& node, const Values& dy) {
          const Value y = node.result();
          return Values{dy[0] * (y * y * y * -0.5)};
        },
    .scalar = "rsqrt_({0})",
    .fold = [](Numbers x) { return 1 / std::sqrt(x[0]); },
    .expand = [](const Node& node) { return 1 / sqrt(node.operand(0)); },
    .function = {.library = "rsqrt", .formula = "return 1 / sqrt_(x);"},
});

Value exp(Value x) { return elementwise(kExp, x); }
Value log(Value x) { return elementwise(kLog, x); }
Value expm1(Value x) { return elementwise(kExpm1, x); }
Value log1p(Value x) { return elementwise(kLog1p, x); }
Value pow(Operand base, Operand exponent) { return elementwise(kPow, base, exponent); }
Value sqrt(Value x) { return elementwise(kSqrt, x); }
Value rsqrt(Value x) { return elementwise(kRsqrt, x); }

}  // namespace lmc
