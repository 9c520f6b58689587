#pragma once

#include "compiler/kernel/program.h"
#include "compiler/target/options.h"

namespace lmc {

/// Runs every pass on the module, fuses it and schedules it: all that comes before generating code.
Program lower(Module& module, const CompileOptions& options);

}  // namespace lmc
