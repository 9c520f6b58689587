#pragma once

#include "compiler/ir/module.h"
#include "compiler/target/options.h"

namespace lmc {

/// Gives each scan the attributes `strategy`, `reason`, `knob` and, if persistent, `teams`.
///
/// `persistent` is one kernel for the whole loop, with the weights on chip. It needs a GPU, a body
/// whose rows never meet, and room. `stepwise` is a loop of products and fused kernels, and takes
/// any body. Where both apply, the lower estimate wins. A scan that an earlier run made stepwise
/// stays so, since its products have been padded for that.
///
/// Throws Error, with the reason, if the options force a strategy that cannot apply.
void choose_scan_strategy(Module& module, const CompileOptions& options);

}  // namespace lmc
