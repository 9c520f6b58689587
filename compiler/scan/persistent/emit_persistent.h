#pragma once

#include "compiler/kernel/history.h"
#include "compiler/kernel/kernel_source.h"
#include "compiler/scan/persistent/tiling.h"

namespace lmc::cuda {

/// One kernel for a whole scan. Buffers through which its blocks meet are added to `memory`.
KernelSource emit(const Recurrence& recurrence, const Tiling& tiling, const History& history,
                  Memory& memory);

}  // namespace lmc::cuda
