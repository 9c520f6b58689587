// What the operators that gather and scatter share.
#pragma once

#include "compiler/ir/graph.h"

namespace lmc::onnx {

/// The indices' axes take the place of `axis`.
Value gather_along(Value x, Value indices, int64_t axis);

/// ONNX counts a negative index from the end.
Value indices_from_start(Value indices, const Dim& extent);

/// The same lengths. One that is negative or above `steps` is a fault at run time.
Value checked_lengths(Value lengths, const Dim& steps);

/// With the leading axes as one.
Value as_rows(Value x, int64_t axes);

/// The row-major index of these places along the leading axes of `shape`.
Value flat_index(const Shape& shape, const Values& places);

/// The same for places in x that lie along the last axis of `tuples`, which must be static.
Value index_of_tuples(Value x, Value tuples);

}  // namespace lmc::onnx
