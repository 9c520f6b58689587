#pragma once

#include <map>
#include <string>

#include "compiler/ir/type.h"
#include "compiler/onnx/element_types.h"

namespace lmc::onnx {

/// A tensor's elements: dense, row-major and little-endian.
struct TensorData {
  DType dtype = DType::kF32;
  Extents extents;
  std::string bytes;
  std::optional<SmallIntegers> small = {};  ///< if the file has these i32 in fewer bits

  Type type() const { return {dtype, to_shape(extents)}; }
  int64_t size() const { return std::ssize(bytes) / byte_size(dtype); }
  double number(int64_t index) const;
  /// Exact, for any type but the floats.
  int64_t integer(int64_t index) const;
};

/// The values of a module's parameters.
using Weights = std::map<std::string, TensorData>;

}  // namespace lmc::onnx
