// What `lmc compile --emit c` does.
#pragma once

#include <filesystem>

#include "compiler/backends/c/emit_program.h"
#include "tools/compiling/plan/make_plan.h"

namespace lmc {

/// The header that goes with a source file.
std::filesystem::path header_of(std::filesystem::path source);

/// The C of the entry points that infer, for the request's `output`. Writes no file. Throws Error
/// if the request does not suit the model.
c::Files make_c(Model model, const PlanRequest& request);

}  // namespace lmc
