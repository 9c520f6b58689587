#pragma once

#include <string_view>
#include <vector>

#include "runtime/core/int8_weights.h"
#include "runtime/core/plan.h"
#include "runtime/core/safetensors.h"

namespace lmc::runtime {

/// The plan's parameters, as views into a weights file, or into `storage` for those that it holds
/// in int8. Throws Error unless it holds exactly those, floats being of any width. The message
/// lists the tensors that are missing, extra or of another shape.
std::vector<StoredTensor> read_weights(const Plan& plan, std::string_view bytes,
                                       std::string_view origin, TensorStorage& storage);

}  // namespace lmc::runtime
