#include "compiler/backends/c/weights.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "compiler/backends/c/dialect.h"
#include "compiler/backends/c/names.h"
#include "support/error.h"

namespace lmc::c {
namespace {

constexpr size_t kElementsInALine = 8;

template <class T>
T read(const char* bytes) {
  T element;
  std::memcpy(&element, bytes, sizeof element);
  return element;
}

std::string element_text(const char* bytes, DType dtype) {
  switch (dtype) {
    case DType::kF32:
      return stored_literal(read<float>(bytes), dtype);
    case DType::kF64:
      return stored_literal(read<double>(bytes), dtype);
    case DType::kI32:
      return stored_literal(read<int32_t>(bytes), dtype);
    case DType::kI64:
      return stored_literal(read<int64_t>(bytes), dtype);
    case DType::kBool:
      return stored_literal(read<uint8_t>(bytes), dtype);
    default:
      return strf("{}", read<uint16_t>(bytes));
  }
}

}  // namespace

WeightArrays::WeightArrays(const Program& program, const Weights& weights) : weights_(weights) {
  for (const Tensor& tensor : program.tensors) {
    if (tensor.role != Tensor::Role::kParameter) continue;
    const auto given = weights.find(tensor.name);
    if (given == weights.end() ||
        std::ssize(given->second) != tensor.type.elements() * byte_size(tensor.type.dtype))
      throw Error("the weights hold no {} for the parameter '{}'", tensor.type, tensor.name);
    parameters_[tensor.buffer] = &tensor;
  }
}

std::string WeightArrays::whole(BufferId buffer) {
  std::vector<int64_t> positions(parameters_.at(buffer)->type.elements().extent());
  std::iota(positions.begin(), positions.end(), 0);
  if (positions.empty()) positions = {-1};  // C has no empty arrays.
  return rearranged(buffer, std::move(positions));
}

std::string WeightArrays::rearranged(BufferId buffer, std::vector<int64_t> positions) {
  const auto [entry, is_new] =
      names_.try_emplace({buffer, std::move(positions)}, strf("weights{}", names_.size()));
  if (!is_new) return entry->second;

  const Tensor& tensor = *parameters_.at(buffer);
  const DType dtype = tensor.type.dtype;
  const char* bytes = weights_.at(tensor.name).data();
  definitions_ += strf("\n/* From {} */\nstatic const {} {}[] LMC_ALIGNED = {{",
                       string_literal(tensor.name), stored_type(dtype), entry->second);
  for (size_t count = 0; const int64_t position : entry->first.second) {
    if (count++ % kElementsInALine == 0) definitions_ += '\n';
    definitions_ += position < 0 ? "0" : element_text(bytes + position * byte_size(dtype), dtype);
    definitions_ += ',';
  }
  definitions_ += "\n};\n";
  return entry->second;
}

}  // namespace lmc::c
