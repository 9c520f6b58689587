#pragma once

#include "compiler/ir/module.h"
#include "compiler/target/options.h"

namespace lmc {

/// Runs every pass of the graph IR in order, which leaves the module ready for fusion.
void run_pipeline(Module& module, const CompileOptions& options);

}  // namespace lmc
