#pragma once

#include <cstdint>
#include <string_view>

#include "compiler/kernel/program.h"
#include "compiler/target/options.h"

namespace lmc {

/// The size that a scheduled program's arena would have. The program is left as it is.
int64_t arena_bytes(Program& program);

/// The same options with smaller chunks, or else with recomputation too, for a model file that did
/// not fit their memory budget.
///
/// If neither is enough, throws an Error that gives the least memory needed, the largest
/// tensors, and the dimensions that are worth reducing.
CompileOptions within_budget(std::string_view model, CompileOptions options);

}  // namespace lmc
