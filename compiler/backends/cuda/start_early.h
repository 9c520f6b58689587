#pragma once

#include "compiler/kernel/program.h"

namespace lmc {

/// Where the GPU can, has each kernel of lane 0 launched before the one ahead of it ends. It then
/// loads its weights, and waits.
void start_early(Program& program, const CompileOptions& options);

}  // namespace lmc
