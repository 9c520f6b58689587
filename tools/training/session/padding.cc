#include "tools/training/session/padding.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <span>
#include <sstream>
#include <utility>

#include "compiler/kernel/memory.h"
#include "runtime/core/dtype.h"

namespace lmc {
namespace {

/// A dense tensor's bytes.
template <class Byte>
struct Block {
  Block at(int64_t index) const {
    const size_t size = bytes.size() / shape[0];
    return {bytes.subspan(index * size, size), shape.subspan(1)};
  }

  std::span<Byte> bytes;
  std::span<const int64_t> shape;
};

void copy_shared_corner(Block<const char> from, Block<char> to) {
  if (from.bytes.empty() || to.bytes.empty()) return;
  if (from.shape.size() <= 1) {
    std::memcpy(to.bytes.data(), from.bytes.data(), std::min(from.bytes.size(), to.bytes.size()));
    return;
  }
  for (int64_t i = 0; i < std::min(from.shape[0], to.shape[0]); ++i) {
    copy_shared_corner(from.at(i), to.at(i));
  }
}

}  // namespace

std::set<std::string> padded_dimensions(const Model& model, const std::string& entry) {
  std::istringstream names(model.property(entry + ".padded").value_or(""));
  return {std::istream_iterator<std::string>(names), {}};
}

runtime::StoredTensor resized(const runtime::StoredTensor& tensor, const Extents& shape,
                              std::string& content) {
  if (tensor.shape == shape) return tensor;
  std::string bytes(product(shape) * runtime::size_of(tensor.dtype), '\0');
  copy_shared_corner({tensor.data, tensor.shape}, {bytes, shape});
  content = std::move(bytes);
  return {tensor.name, tensor.dtype, shape, content};
}

}  // namespace lmc
