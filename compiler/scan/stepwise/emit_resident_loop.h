#pragma once

#include "compiler/backends/cuda/history.h"
#include "compiler/backends/kernel_source.h"
#include "compiler/kernel/command.h"
#include "compiler/target/target.h"

namespace lmc::cuda {

/// Whether the kernel can read the operands as they lie, and has room for all rows at once.
bool fits(const ResidentLoop& loop, const Target& target);

/// For a loop that fits.
KernelSource emit(const ResidentLoop& loop, const History& history, const Target& target);

}  // namespace lmc::cuda
