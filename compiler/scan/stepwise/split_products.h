#pragma once

#include "compiler/ir/module.h"
#include "compiler/target/options.h"

namespace lmc {

/// Splits the inner dimension of a stepwise scan's product, if its result is too small to give each
/// multiprocessor a tile. A gradient's product is often so.
///
///   g[128,6000] @ w[6000,1500]
/// becomes
///   p = partial_products(g, w, parts 5) : [128,7500];  p[:, 0:1500] + p[:, 1500:3000] + ...
///
/// cuBLAS could split it too, but then adds the parts in a kernel of its own. Here the step's
/// kernel does, as it reads them. If the product is a carry's next value, the parts are carried
/// instead.
///
/// It applies to 16-bit products on a GPU. In tf32, cuBLAS's kernels for a batch of parts are
/// slower than its own split.
void split_products(Function& function, const CompileOptions& options);

}  // namespace lmc
