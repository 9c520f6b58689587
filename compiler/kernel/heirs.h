#pragma once

#include "compiler/ops/scan.h"

namespace lmc {

/// The results of a nest that could take the memory of one of its sequences, slot for slot.
///
/// A gradient's loop over chunks copies a chunk's saved state to shared memory before anything
/// else. What follows from its carry is written only after a matmul, and so after a barrier.
Values find_heirs(Scan nest, Value sequence);

}  // namespace lmc
