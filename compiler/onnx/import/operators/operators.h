#pragma once

#include <functional>
#include <limits>
#include <string_view>
#include <vector>

#include "compiler/onnx/import/operation.h"

namespace lmc::onnx {

/// How one of ONNX's operators is written in the IR. survey.cc lists the attributes that it reads.
struct Operator {
  std::string_view name;
  size_t max_inputs;
  std::function<Tensors(Operation&)> record;
  /// The input whose element type its results have, unless it says so itself.
  std::optional<size_t> typed_like = 0;
};

inline constexpr size_t kAnyNumber = std::numeric_limits<size_t>::max();

using Operators = std::vector<Operator>;

// One for each file of this folder.
Operators control_flow_operators();
Operators convolution_operators();
Operators elementwise_operators();
Operators indexing_operators();
Operators loop_operators();
Operators movement_operators();
Operators padding_operators();
Operators product_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators resizing_operators();
Operators scattering_operators();
Operators source_operators();

/// Null if there is none.
const Operator* find_operator(std::string_view name);

}  // namespace lmc::onnx
