#pragma once

#include <cstdint>
#include <optional>

#include "compiler/target/target.h"

namespace lmc {

/// Most of the memory that this machine has for the target, on the GPU of that ordinal if it is
/// one. Nothing for a GPU that is not here.
std::optional<int64_t> usual_memory_budget(const Target& target, int gpu);

}  // namespace lmc
