#pragma once

#include "compiler/ir/module.h"
#include "compiler/target/options.h"

namespace lmc {

/// Notes on each scan how it will run, and why.
///
/// Each strategy proposes its candidates, or says why it has none, and the lowest estimate wins. A
/// scan that an earlier run made stepwise stays so, since its matmuls have been padded for that.
///
/// Throws Error, with the reason, if the options force a strategy that cannot apply.
void choose_scan_strategy(Module& module, const CompileOptions& options);

}  // namespace lmc
