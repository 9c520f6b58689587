#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Moves elementwise work that only feeds a stepwise scan into its body.
///
///   scan over(g = (xs @ w) * masks) { ... }
/// becomes
///   scan over(p = xs @ w, m = masks) { g = p * m; ... }
///
/// A step's kernel reads its slices from memory, so the sequence would take a kernel of its own and
/// a trip through memory. An op stays outside if one of its operands would then take that instead.
/// A persistent kernel inlines its sequences anyway.
void inline_sequences(Function& function);

}  // namespace lmc
