#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Makes every float tensor f64, parameters and state included. The pass does this under
/// precision f64 only.
///
/// A model is recorded once, in f32, and can still be run in f64 to tell rounding from a fault.
/// Constants keep all the digits that they were written with, so run this before folding them.
///
/// For a CPU, which has no 16-bit products, the pass also casts their operands to f32, exactly.
void widen_floats(Module& module);

}  // namespace lmc
