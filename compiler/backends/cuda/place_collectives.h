#pragma once

#include "compiler/kernel/program.h"

namespace lmc {

/// Has a rank's collectives run one at a time, and never beside a command that claims the GPU: the
/// blocks of each wait for others, so two that each held part of the chip could wait for ever. They
/// go behind the last such command that does not need them, so that they delay none.
void place_collectives(Program& program, const CompileOptions& options);

}  // namespace lmc
