#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/onnx/tensor_data.h"

namespace lmc::onnx {

/// What a name in an ONNX graph stands for: a value, or data that the file holds.
struct Tensor {
  struct Stored {
    const TensorData* data;
    std::string name;
    bool is_trainable = false;
    size_t parameter = 0;  ///< tells apart those that start from the same data
    /// Only if recurrent layers of one kind alone read it, and all as the same input.
    bool takes_layers_names = false;
    bool may_be_buffer = false;
    bool is_transposed = false;  ///< the tensor is the transpose of this matrix
  };

  Tensor(Value value, std::optional<SmallIntegers> small = {})  // NOLINT(*-explicit-constructor)
      : type(value.type()), value(value), small(small) {}
  explicit Tensor(const Stored& stored)
      : type(stored.data->type()), stored(stored), small(stored.data->small) {}

  Type type;
  Value value;
  /// Becomes a parameter or a constant only when an operator asks for its value.
  std::optional<Stored> stored;
  std::optional<SmallIntegers> small;
};

using Tensors = std::vector<Tensor>;

}  // namespace lmc::onnx
