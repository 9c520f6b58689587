#pragma once

#include "compiler/ir/graph.h"
#include "compiler/onnx/element_types.h"

namespace lmc::onnx {

/// C's `%` and `fmod`: it has the sign of a. Of floats, it is exact for a quotient of up to twice
/// the type's digits.
Value truncated_remainder(Value a, Value b);
/// Python's `%`: it has the sign of b.
Value floored_remainder(Value a, Value b);

/// What an i32 becomes in fewer bits.
Value wrap_around(Value x, const SmallIntegers& type);

}  // namespace lmc::onnx
