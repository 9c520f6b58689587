#pragma once

#include "compiler/kernel/program.h"

namespace lmc {

/// Works out which commands wait for which, then saves launches and fills idle multiprocessors.
/// Kernels that become ready together share a launch. The longest chain of commands gets lane 0,
/// and the rest run beside it on other lanes.
void assign_lanes(Program& program, const CompileOptions& options);

}  // namespace lmc
