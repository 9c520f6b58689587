#pragma once

#include "compiler/kernel/program.h"
#include "compiler/target/target.h"

namespace lmc {

/// Works out which commands wait for which. For a GPU it then saves launches and fills idle
/// multiprocessors: kernels that become ready together share a launch, the longest chain of
/// commands gets lane 0, and the rest run beside it on other lanes.
void schedule(Program& program, const Target& target);

}  // namespace lmc
