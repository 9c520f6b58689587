#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Writes each convolution as a contraction over windows, so that no later pass meets one.
///
///   convolution x, w   becomes   sum(w * windows(x))   or   matmul(w, windows(x))
///
/// The windows are a view. A depthwise or otherwise thin convolution is a sum, which is one kernel
/// with what follows it. Any other copies its windows for a matmul, which repays that.
/// Run once extents are bound, since they decide.
void expand_convolutions(Function& function);

}  // namespace lmc
