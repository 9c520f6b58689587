// Functions that rise from one bound to another.
#include <cmath>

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
    .function = {.formula = "return 1 / (1 + exp_(-x));", .cuda_fast = R"(
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(1.0f + exp_(-x)));
  return x;
)"},
});

Value tanh(Value x) { return elementwise(kTanh, x); }
Value sigmoid(Value x) { return elementwise(kSigmoid, x); }

}  // namespace lmc
