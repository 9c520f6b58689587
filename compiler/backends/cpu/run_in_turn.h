#pragma once

#include "compiler/kernel/program.h"

namespace lmc {

/// On a CPU, has each command follow all before it. Only a rank's collectives get a lane of their
/// own, and run until a command needs their result.
void run_in_turn(Program& program, const CompileOptions& options);

}  // namespace lmc
