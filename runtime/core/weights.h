#pragma once

#include <string_view>
#include <vector>

#include "runtime/core/plan.h"
#include "runtime/core/safetensors.h"

namespace lmc::runtime {

/// The plan's parameters, as views into a weights file. Throws Error unless it holds exactly those,
/// floats being of any width. The message lists the tensors that are missing, extra or of another
/// shape.
std::vector<StoredTensor> read_weights(const Plan& plan, std::string_view bytes,
                                       std::string_view origin);

}  // namespace lmc::runtime
