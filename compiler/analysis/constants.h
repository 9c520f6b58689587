// Recognising and computing constants.
#pragma once

#include <optional>

#include "compiler/ir/graph.h"

namespace lmc {

/// The number in each element of a constant, as its type holds it. Nothing for any other value, or
/// for the extent of a dimension that is not bound yet.
std::optional<double> constant_value(Value value);

inline bool is_zero(Value value) { return constant_value(value) == 0.0; }

/// What an element of that type holds once the number is converted to it. Nothing if that is not
/// finite, or not exact in a double.
std::optional<double> convert(double number, DType dtype);

}  // namespace lmc
