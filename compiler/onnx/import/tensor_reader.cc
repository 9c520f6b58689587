#include "compiler/onnx/import/tensor_reader.h"

#include <algorithm>
#include <charconv>
#include <fstream>

#include <cstring>
#include "compiler/analysis/verify.h"
#include "compiler/ir/names.h"
#include "compiler/onnx/element_types.h"
#include "compiler/onnx/schema.h"
#include "support/bytes.h"
#include "support/error.h"

namespace lmc::onnx {
namespace {

namespace fs = std::filesystem;

template <class T, class Field>
std::string packed(const Field& field) {
  return std::string(bytes_of(std::vector<T>(field.begin(), field.end())));
}

/// The schema keeps every type under 32 bits in `int32_data`.
std::string read_typed_field(const proto::TensorProto& tensor, const TensorData& data) {
  if (data.small) {
    return data.small->bytes() == 1 ? packed<uint8_t>(tensor.int32_data())
                                    : packed<uint16_t>(tensor.int32_data());
  }
  switch (data.dtype) {
    case DType::kBool:
      return packed<uint8_t>(tensor.int32_data());
    case DType::kBF16:
    case DType::kF16:
      return packed<uint16_t>(tensor.int32_data());
    case DType::kI32:
      return packed<int32_t>(tensor.int32_data());
    case DType::kI64:
      return packed<int64_t>(tensor.int64_data());
    case DType::kF32:
      return packed<float>(tensor.float_data());
    case DType::kF64:
      break;
  }
  return packed<double>(tensor.double_data());
}

/// From 8 or 16 bits to i32.
std::string widen(std::string_view bytes, const SmallIntegers& type) {
  std::vector<int32_t> elements;
  for (size_t at = 0; at < bytes.size(); at += type.bytes()) {
    uint16_t bits = 0;
    std::memcpy(&bits, &bytes[at], type.bytes());
    elements.push_back(static_cast<int32_t>((bits - type.lowest) % type.count + type.lowest));
  }
  return std::string(bytes_of(elements));
}

int64_t parse_size(const proto::StringStringEntryProto& entry) {
  const std::string& text = entry.value();
  int64_t size = -1;
  if (std::from_chars(text.data(), text.data() + text.size(), size).ptr !=
          text.data() + text.size() ||
      size < 0) {
    throw Error("its external {} is {}, which is no size", entry.key(), quote(text));
  }
  return size;
}

}  // namespace

const TensorData& TensorReader::read(const proto::TensorProto& tensor) try {
  if (const auto found = tensors_.find(&tensor); found != tensors_.end()) return found->second;
  if (tensor.has_segment()) throw Error("segments are not supported");
  if (tensor.dims_size() > kMaxRank) throw Error("it has more than {} axes", kMaxRank);
  TensorData data{to_dtype(tensor.data_type()), {tensor.dims().begin(), tensor.dims().end()}};
  if (std::ranges::any_of(data.extents, [](int64_t extent) { return extent < 0; })) {
    throw Error("{} has a negative extent", data.type());
  }
  data.small = small_integers(tensor.data_type());
  const int64_t width = byte_size(data.dtype);
  const int64_t size = data.type().bytes() / width * (data.small ? data.small->bytes() : width);
  if (tensor.data_location() == proto::TensorProto::EXTERNAL) {
    data.bytes = read_external(tensor, size);
  } else {
    data.bytes = tensor.has_raw_data() ? tensor.raw_data() : read_typed_field(tensor, data);
  }
  if (std::ssize(data.bytes) != size) {
    throw Error("{} takes {} bytes, but it has {}", data.type(), size, data.bytes.size());
  }
  if (data.dtype == DType::kBool &&
      std::ranges::any_of(data.bytes, [](unsigned char byte) { return byte > 1; })) {
    throw Error("it holds a bool that is neither 0 nor 1");
  }
  if (data.small) data.bytes = widen(data.bytes, *data.small);
  return tensors_[&tensor] = std::move(data);
} catch (const Error& flaw) {
  throw Error("the tensor {}: {}", quote(tensor.name()), flaw.what());
}

std::string TensorReader::read_external(const proto::TensorProto& tensor, int64_t size) {
  std::string location;
  int64_t offset = 0;
  for (const proto::StringStringEntryProto& entry : tensor.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = parse_size(entry);
    if (entry.key() == "length" && parse_size(entry) != size) {
      throw Error("it takes {} bytes, but its external length is {}", size, parse_size(entry));
    }
  }
  const fs::path path = locate(location);
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  const int64_t file_size = file.tellg();
  if (!file) throw Error("cannot read its external data {}", quote(location));
  if (offset > file_size || size > file_size - offset) {
    throw Error("it takes {} bytes from byte {} of {}, which has only {}", size, offset,
                quote(location), file_size);
  }
  // Else a small model could fill the memory with copies of one file.
  if ((bytes_read_[path] += size) > file_size) {
    throw Error("it shares its bytes in {} with another tensor", quote(location));
  }
  std::string bytes(size, '\0');
  if (!file.seekg(offset).read(bytes.data(), size)) {
    throw Error("cannot read its external data {}", quote(location));
  }
  return bytes;
}

fs::path TensorReader::locate(const std::string& location) const {
  const auto outside = [&location] {
    return Error("its external data {} is not inside the model's folder", quote(location));
  };
  const auto leaves_folder = [](const fs::path& path) {
    return path.empty() || path.is_absolute() || *path.begin() == "..";
  };
  if (location.find('\0') != std::string::npos ||
      leaves_folder(fs::path(location).lexically_normal())) {
    throw outside();
  }
  std::error_code error;
  const fs::path folder = fs::canonical(folder_.empty() ? "." : folder_, error);
  const fs::path path = error ? fs::path() : fs::canonical(folder / location, error);
  if (error) throw Error("cannot read its external data {}: {}", quote(location), error.message());
  if (leaves_folder(path.lexically_relative(folder))) throw outside();  // through a link
  if (!is_regular_file(path, error)) {
    throw Error("its external data {} is not a plain file", quote(location));
  }
  return path;
}

}  // namespace lmc::onnx
