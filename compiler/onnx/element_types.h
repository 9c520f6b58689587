#pragma once

#include <optional>
#include <string>

#include "compiler/ir/type.h"

namespace lmc::onnx {

/// The values of an integer type of 8 or 16 bits. The IR holds them as i32.
struct SmallIntegers {
  int64_t lowest;
  int64_t count;

  int64_t bytes() const { return count > 0x100 ? 2 : 1; }
};

// These take a `TensorProto.DataType`.

std::string element_type_name(int64_t element_type);
std::optional<SmallIntegers> small_integers(int64_t element_type);
/// Nothing if no type of the IR holds it.
std::optional<DType> find_dtype(int64_t element_type);
/// Throws Error, naming it, instead.
DType to_dtype(int64_t element_type);

int32_t to_element_type(DType dtype);

}  // namespace lmc::onnx
