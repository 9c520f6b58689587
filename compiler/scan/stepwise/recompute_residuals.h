#pragma once

#include "compiler/ir/module.h"
#include "compiler/target/options.h"

namespace lmc {

/// Has a stepwise scan compute what another scan saved for it, if that follows element by element
/// from other saved values that it reads anyway.
///
///   as, bs, cs = scan { ... yield emit(a, b, tanh(a * b)) };  scan over(as, bs, c = cs) { ... }
/// becomes
///   as, bs = scan { ... yield emit(a, b) };  scan over(a = as, b = bs) { c = tanh(a * b); ... }
///
/// On a GPU a step's kernel is bound by memory, so the arithmetic is free. The bits are the same.
/// A scan with a kernel of its own is bound by latency. It recomputes only in a backward call,
/// whose caller holds what is saved for as long as it likes. A scan within a scan is left alone.
void recompute_residuals(Function& function, const CompileOptions& options);

}  // namespace lmc
