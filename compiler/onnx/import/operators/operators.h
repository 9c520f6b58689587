#pragma once

#include <functional>
#include <limits>
#include <string_view>
#include <vector>

#include "compiler/onnx/import/operation.h"

namespace lmc::onnx {

/// How one of ONNX's operators is written in the IR.
struct Operator {
  std::string_view name;
  size_t max_inputs;
  std::function<Tensors(Operation&)> record;
};

inline constexpr size_t kAnyNumber = std::numeric_limits<size_t>::max();

using Operators = std::vector<Operator>;

// One for each file of this folder.
Operators control_flow_operators();
Operators convolution_operators();
Operators elementwise_operators();
Operators indexing_operators();
Operators movement_operators();
Operators product_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators source_operators();

/// Null if there is none.
const Operator* find_operator(std::string_view name);

}  // namespace lmc::onnx
