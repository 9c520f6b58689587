// What a rank's plan needs beyond `schedule`. Neither changes a plan that has no collectives.
#pragma once

#include "compiler/kernel/program.h"
#include "compiler/target/target.h"

namespace lmc {

/// Before scheduling. On a GPU, collectives run one at a time, and never beside a persistent scan:
/// the blocks of each wait for others, so two that each held part of the chip could wait for ever.
/// They go behind the last such scan that does not need them, so that they delay none.
void constrain_collectives(Program& program, const Target& target);

/// After scheduling. On a CPU, collectives get a lane of their own. On a GPU, no kernel starts
/// early behind one.
void await_collectives(Program& program, const Target& target);

}  // namespace lmc
