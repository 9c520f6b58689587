#pragma once

#include "compiler/ir/module.h"
#include "compiler/target/options.h"

namespace lmc {

/// Runs two stacked persistent scans side by side, each on half of the GPU.
///
///   hs = scan(xs);  ys = scan(hs @ w)
/// becomes, with time cut into a few spans,
///   h1 = scan(x1) half=0;  y1 = scan(h1 @ w) half=1
///   h2 = scan(x2) half=0;  y2 = scan(h2 @ w) half=1;  ys = concat(y1, y2)
///
/// Nothing orders `y1` and `h2`, so they run at once. Each span starts a kernel and loads its
/// weights again, so this pays only for long scans that half a GPU is enough for; estimates decide.
/// Layers that shared blocks, a step apart, would gain nothing: a step takes as long as its
/// instructions.
///
/// Between the scans there may be products with fixed weights. A scan that emits residuals for a
/// gradient stays whole, since they would be copied; so does one whose sequences are formulas, such
/// as dropout masks, since each span would need a kernel of its own. A taller stack goes in pairs.
/// Run `choose-scan-strategy` before and after.
void form_wavefronts(Function& function, const CompileOptions& options);

}  // namespace lmc
