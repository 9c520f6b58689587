#include "compiler/onnx/element_types.h"

#include "compiler/onnx/schema.h"
#include "support/error.h"

namespace lmc::onnx {
namespace {

using Tensor = proto::TensorProto;

std::string name_of(int64_t element_type) {
  const auto code = static_cast<int>(element_type);
  const bool has_name = code == element_type && Tensor::DataType_IsValid(code);
  return has_name ? Tensor::DataType_Name(code) : strf("number {}", element_type);
}

}  // namespace

DType to_dtype(int64_t element_type) {
  const std::string name = name_of(element_type);
  std::vector<std::string_view> names;
  for (const ElementType& type : element_types()) {
    if (type.in_onnx == name) return type.dtype;
    names.push_back(type.in_onnx);
  }
  throw Error("the element type {} is not supported: lmc has {}", name, join(names, ", "));
}

int32_t to_element_type(DType dtype) {
  Tensor::DataType code = Tensor::UNDEFINED;
  if (Tensor::DataType_Parse(std::string(element_type(dtype).in_onnx), &code)) return code;
  throw InternalError("ONNX has no element type for {}", dtype);
}

}  // namespace lmc::onnx
