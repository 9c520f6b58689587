#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Keeps the logits of a softmax out of memory, where only its loss is wanted.
///
///   y = x @ transpose(w) + bias;  m = max(y);  s = sum(exp(y - m));  t = pick(y, ids)
/// becomes
///   maxima, sums = partial_softmax(x, w, bias)
///   m = max(maxima);  s = sum(sums * exp(maxima - m));  t = sum(x * w[ids]) + bias[ids]
///
/// Writing the logits and reading them again costs more than a shallow product itself. The pass
/// runs for a GPU with warpgroup products, and takes those in bf16 that fill its tiles. Logits with
/// any other reader, such as a gradient, stay, and so do those in a scan.
void summarise_logits(Function& function);

}  // namespace lmc
