#pragma once

#include "compiler/kernel/command.h"
#include "compiler/kernel/kernel_source.h"
#include "compiler/target/target.h"

namespace lmc::cuda {

/// A block for each multiprocessor, which takes tile after tile.
KernelSource emit(const PartialSoftmax& softmax, const Target& target);

}  // namespace lmc::cuda
