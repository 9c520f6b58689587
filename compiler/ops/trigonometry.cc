// Functions of an angle, in radians.
#include <cmath>

#include "compiler/ops/elementwise.h"

namespace lmc {

const RegisteredOp kSin({
    .name = "sin",
    .operands = {"x"},
    .infer = infer_floats,
    .gradient = [](const Node& node,
                   const Values& dy) { return Values{dy[0] * cos(node.operand(0))}; },
    .scalar = "sin_({0})",
    .fold = [](Numbers x) { return std::sin(x[0]); },
    .onnx = "Sin",
    .function = {.library = "sin", .cpu_f32 = "return shifted_sine(x, 0);"},
});

const RegisteredOp kCos({
    .name = "cos",
    .operands = {"x"},
    .infer = infer_floats,
    .gradient = [](const Node& node,
                   const Values& dy) { return Values{dy[0] * -sin(node.operand(0))}; },
    .scalar = "cos_({0})",
    .fold = [](Numbers x) { return std::cos(x[0]); },
    .onnx = "Cos",
    .function = {.library = "cos", .cpu_f32 = "return shifted_sine(x, 0.5);"},
});

Value sin(Value x) { return elementwise(kSin, x); }
Value cos(Value x) { return elementwise(kCos, x); }

}  // namespace lmc
