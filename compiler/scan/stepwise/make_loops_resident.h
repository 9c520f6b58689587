#pragma once

#include "compiler/analysis/scan_form.h"
#include "compiler/kernel/program.h"
#include "compiler/target/target.h"

namespace lmc {

/// On a GPU with warpgroup products, makes one kernel of a stepwise loop of many rows.
///
///   loop { gates = h @ w^T;  kernel: h, c = cell(gates[:, 0:n], gates[:, n:2n], ..., c) }
///
/// Such a loop has too many rows for a persistent kernel's registers, yet with small weights a step
/// is mostly the start of its two launches. In one kernel the weights stay in shared memory, and
/// the gates never leave the chip.
///
/// The body must be just a bf16 product, by weights that lie transposed, and its epilogue. All
/// clusters must run at once, with at most 64 rows each. A loop within a loop is left alone.
void make_loops_resident(Program& program, const CompileOptions& options);

/// Whether a scan has the shapes for that, as far as they show before padding and fusion.
bool may_become_resident(const ScanForm& form, const Target& target);

}  // namespace lmc
