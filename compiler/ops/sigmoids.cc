// Functions that rise from one bound to another.
#include <cmath>
#include <numbers>

#include "compiler/ops/elementwise.h"

namespace lmc {

// Near 0 the formula in e^x cancels, so a polynomial takes over.
const RegisteredOp kTanh({
    .name = "tanh",
    .operands = {"x"},
    .infer = infer_floats,
    .gradient =
        [](const Node& node, const Values& dy) {
          return Values{dy[0] * (1 - node.result() * node.result())};
        },
    .scalar = "tanh_({0})",
    .fold = [](Numbers x) { return std::tanh(x[0]); },
    .is_bounded = true,
    .onnx = "Tanh",
    .function = {.library = "tanh",
                 .cpu_f32 = R"(
  const float size = __builtin_fabsf(x);
  const float z = x * x;
  const float near = fma_(
      size * z,
      polynomial(z, -0.333332986f, 0.133319244f, -0.0537838191f, 0.020795932f, -0.00589510705f),
      size);
  const float far = 1.0f - 2.0f / (exp_(2.0f * size) + 1.0f);
  return __builtin_copysignf(size < 0.6f ? near : far, x);
)",
                 .cuda_fast = R"(
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
)"},
});

const RegisteredOp kSigmoid({
    .name = "sigmoid",
    .operands = {"x"},
    .infer = infer_floats,
    .gradient =
        [](const Node& node, const Values& dy) {
          return Values{dy[0] * (node.result() * (1 - node.result()))};
        },
    .scalar = "sigmoid_({0})",
    .fold = [](Numbers x) { return 1 / (1 + std::exp(-x[0])); },
    .is_bounded = true,
    .onnx = "Sigmoid",
    .function = {.formula = "return 1 / (1 + exp_(-x));", .cuda_f32 = R"(
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(1.0f + exp_(-x)));
  return x;
)"},
});

// Past 1 the polynomial is that of log(1 - erf x). From 4 on, erf x rounds to 1.
const RegisteredOp kErf({
    .name = "erf",
    .operands = {"x"},
    .infer = infer_floats,
    .gradient =
        [](const Node& node, const Values& dy) {
          const Value x = node.operand(0);
          return Values{dy[0] * (exp(-(x * x)) * (2 * std::numbers::inv_sqrtpi))};
        },
    .scalar = "erf_({0})",
    .fold = [](Numbers x) { return std::erf(x[0]); },
    .is_bounded = true,
    .onnx = "Erf",
    .function = {.library = "erf", .cpu_f32 = R"(
  const float size = __builtin_fabsf(x) > 4.0f ? 4.0f : __builtin_fabsf(x);
  const float near = fma_(size, polynomial(x * x, 0.128379166f, -0.37612626f, 0.112835854f,
      -0.0268538091f, 0.00518832263f, -0.000801014423f, 7.8536752e-05f), size);
  const float far = 1.0f - exp_(polynomial(size - 1.0f, -1.84960556f, -2.6389668f, -0.84311831f,
      -0.0415007211f, 0.00989093911f, -0.001826194f, 0.000185581303f));
  // Without FMA, the product in `near` would be flushed to zero.
  const float tiny = size * 1.12837917f;
  return __builtin_copysignf(size < 0x1p-60f ? tiny : size < 1.0f ? near : far, x);
)"},
});

Value tanh(Value x) { return elementwise(kTanh, x); }
Value sigmoid(Value x) { return elementwise(kSigmoid, x); }
Value erf(Value x) { return elementwise(kErf, x); }

}  // namespace lmc
