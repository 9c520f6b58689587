#include "compiler/onnx/tensor_data.h"

#include <cstring>

#include "support/short_float.h"

namespace lmc::onnx {
namespace {

template <class T>
T element(const std::string& bytes, int64_t index) {
  T value;
  std::memcpy(&value, bytes.data() + index * sizeof value, sizeof value);
  return value;
}

}  // namespace

double TensorData::number(int64_t index) const {
  if (dtype == DType::kF64) return element<double>(bytes, index);
  if (dtype == DType::kF32) return element<float>(bytes, index);
  if (!is_float(dtype)) return static_cast<double>(integer(index));
  const ShortFloatFormat format(element_type(dtype).fraction_bits);
  return format.decode(element<uint16_t>(bytes, index));
}

int64_t TensorData::integer(int64_t index) const {
  if (dtype == DType::kBool) return element<uint8_t>(bytes, index);
  return dtype == DType::kI32 ? element<int32_t>(bytes, index) : element<int64_t>(bytes, index);
}

}  // namespace lmc::onnx
