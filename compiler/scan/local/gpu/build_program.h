#pragma once

#include "compiler/kernel/storage.h"
#include "compiler/scan/local/gpu/block_program.h"

namespace lmc {

/// Unrolls each tensor of a nest over a thread's registers.
///
/// The loops with no carry are the grid. Only the loop over spans touches the GPU's memory: all
/// threads put a span's inputs in an array, and later write out what its steps left in others.
BlockProgram build_program(Scan nest, const Storage& storage);

}  // namespace lmc
