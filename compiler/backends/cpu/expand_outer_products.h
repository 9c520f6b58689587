#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// In a scan, writes a matmul that has fixed weights and sums one term as a multiplication.
///
///   x[m,1] @ w[1,n]   becomes   broadcast(x) * broadcast(w)
///
/// A model of one signal starts each step so. As a matmul it would be hoisted, and its results for
/// all steps would push the recurrent weights out of the L1 cache.
void expand_outer_products(Module& module);

}  // namespace lmc
