#pragma once

#include "compiler/kernel/program.h"

namespace lmc {

/// On a CPU, makes one generated kernel of each narrow loop and of each small matmul with weights.
///
///   loop of 64 steps { gates = h @ w;  kernel: h, c = cell(gates, c) }
/// becomes one function, in which every extent is a constant and w stays in the L1 cache.
///
/// The runtime takes longer to start such a command than to run it, and would give none of it to a
/// second thread. The weights are packed by the refresh entry, so a matmul stays with the runtime
/// if an entry point changes them.
void generate_small_work(Program& program, const CompileOptions& options);

}  // namespace lmc
