#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Gives every symbolic dimension a number: the one in `extents`, else the module's default.
///
///   f32[steps+1,batch]   becomes   f32[36,20]
///
/// Later passes, and the kernels that they generate, count on knowing each extent. The module's
/// `dimensions` keep the numbers that were used.
///
/// The pass leaves those of CompileOptions::bounds as symbols: see ir/bounds.h.
///
/// Throws Error for an unknown name, and for extents that make a tensor empty, too large to
/// address, or unfit for the op that uses it.
void bind_dimensions(Module& module, const Bindings& extents);

/// The same for a rank's plan, whose types keep `batch` until divide-batch.
void bind_all_but_batch(Module& module, const Bindings& extents);

}  // namespace lmc
