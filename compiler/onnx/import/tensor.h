#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/onnx/import/integer.h"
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

  /// Drops the elements unless `may_decide_shapes`.
  Tensor(Value value, std::optional<Integers> elements = {});  // NOLINT(*-explicit-constructor)
  explicit Tensor(Stored stored);

  Type type;
  Value value;
  /// Becomes a parameter or a constant only when an operator asks for its value.
  std::optional<Stored> stored;
  /// Its elements, if they are known before the graph runs.
  std::optional<Integers> elements;
};

using Tensors = std::vector<Tensor>;

/// Whether it is a scalar or a short list, of integers or bools.
bool may_decide_shapes(const Type& type);

}  // namespace lmc::onnx
