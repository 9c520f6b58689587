#pragma once

#include "compiler/ir/module.h"
#include "compiler/target/options.h"

namespace lmc {

/// Under `--scan chunked`, turns each scan that is linear in a matrix state into matmuls.
///
///   scan carry(s) over(q, k, v, g) { s = exp(g) * s + outer(k, v); emit(tanh(s' q)) }
/// becomes
///   the coefficients of all steps;  scan over chunks carry(s) { ... emit(reads) };  tanh(reads)
///
/// It runs before differentiation, which then derives the chunks' gradient. Other carries, such as
/// a normaliser, keep a scan of their own before or after the chunks; with none, that work
/// needs no loop. Any other scan is stepwise,
/// and notes the op that is in the way. Throws Error if no scan of several steps is linear.
///
/// A value that is not finite spoils the earlier steps of its chunk too, and passes a reset.
void chunk_linear_scans(Module& module, const CompileOptions& options);

}  // namespace lmc
