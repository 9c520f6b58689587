#include "compiler/onnx/element_types.h"

#include "compiler/onnx/schema.h"
#include "support/error.h"

namespace lmc::onnx {

std::string element_type_name(int64_t element_type) {
  const auto code = static_cast<int>(element_type);
  const bool has_name = code == element_type && proto::TensorProto::DataType_IsValid(code);
  return has_name ? proto::TensorProto::DataType_Name(code) : strf("number {}", element_type);
}

std::optional<SmallIntegers> small_integers(int64_t element_type) {
  if (element_type == proto::TensorProto::INT8) return SmallIntegers{-0x80, 0x100};
  if (element_type == proto::TensorProto::UINT8) return SmallIntegers{0, 0x100};
  if (element_type == proto::TensorProto::INT16) return SmallIntegers{-0x8000, 0x10000};
  if (element_type == proto::TensorProto::UINT16) return SmallIntegers{0, 0x10000};
  return std::nullopt;
}

std::optional<DType> find_dtype(int64_t element_type) {
  if (small_integers(element_type)) return DType::kI32;
  const std::string name = element_type_name(element_type);
  for (const ElementType& type : element_types()) {
    if (type.in_onnx == name) return type.dtype;
  }
  return std::nullopt;
}

DType to_dtype(int64_t element_type) {
  if (const std::optional<DType> dtype = find_dtype(element_type)) return *dtype;
  throw Error("the element type {} is not supported", element_type_name(element_type));
}

int32_t to_element_type(DType dtype) {
  proto::TensorProto::DataType code = proto::TensorProto::UNDEFINED;
  if (proto::TensorProto::DataType_Parse(std::string(element_type(dtype).in_onnx), &code))
    return code;
  throw InternalError("ONNX has no element type for {}", dtype);
}

}  // namespace lmc::onnx
