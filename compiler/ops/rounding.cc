// Functions that give whole numbers. They are flat, so no gradient flows through them.
#include <cmath>

#include "compiler/ops/elementwise.h"

namespace lmc {

// A float of 2^23 or more has no fraction, so adding that much rounds a smaller one.
const RegisteredOp kRound({
    .name = "round",
    .operands = {"x"},
    .infer = infer_floats,
    .scalar = "round_({0})",
    .fold = [](Numbers x) { return std::rint(x[0]); },
    .onnx = "Round",
    .function = {.library = "rint", .cpu_f32 = R"(
  const float size = __builtin_fabsf(x);
  const float rounded = (size + 0x1p23f) - 0x1p23f;
  return __builtin_copysignf(size < 0x1p23f ? rounded : size, x);
)"},
});

const RegisteredOp kFloor({
    .name = "floor",
    .operands = {"x"},
    .infer = infer_floats,
    .scalar = "floor_({0})",
    .fold = [](Numbers x) { return std::floor(x[0]); },
    .onnx = "Floor",
    .function = {.library = "floor", .cpu_f32 = R"(
  const float nearest = round_(x);
  return nearest - (nearest > x ? 1.0f : 0.0f);
)"},
});

const RegisteredOp kSign({
    .name = "sign",
    .operands = {"x"},
    .infer = infer_numbers,
    .scalar = "({0} > 0) - ({0} < 0)",
    .fold = [](Numbers x) -> double { return (x[0] > 0) - (x[0] < 0); },
    .is_bounded = true,
    .onnx = "Sign",
});

Value round(Value x) { return elementwise(kRound, x); }
Value floor(Value x) { return elementwise(kFloor, x); }
Value sign(Value x) { return elementwise(kSign, x); }

}  // namespace lmc
