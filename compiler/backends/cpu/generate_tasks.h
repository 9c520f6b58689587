#pragma once

#include "compiler/kernel/program.h"

namespace lmc {

/// On a CPU, makes one kernel of the loop nest of each local scan.
///
///   loop of 32 heads { loop of 256 steps { kernel; kernel } }
/// becomes a kernel of 32 tasks, which the threads share.
void generate_tasks(Program& program, const CompileOptions& options);

}  // namespace lmc
