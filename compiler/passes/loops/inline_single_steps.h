#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Replaces a scan of one step by its body.
///
/// Serving one token at a time then has no loop, no copies of the carries, and one stretch of code
/// to fuse and schedule. The pass does this under `--scan auto` only: a forced strategy still runs.
void inline_single_steps(Function& function);

}  // namespace lmc
