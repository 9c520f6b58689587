#pragma once

#include "compiler/kernel/kernel_source.h"
#include "compiler/scan/local/gpu/block_program.h"
#include "compiler/target/target.h"

namespace lmc::cuda {

/// It adds a buffer to `memory` if some arrays do not fit in shared memory.
KernelSource emit(const BlockProgram& program, const Target& target, Memory& memory);

/// A rough estimate, from the instructions of each loop.
double microseconds(const BlockProgram& program, const Target& target);

}  // namespace lmc::cuda
