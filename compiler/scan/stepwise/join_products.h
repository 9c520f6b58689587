#pragma once

#include "compiler/ir/module.h"
#include "compiler/target/options.h"

namespace lmc {

/// Moves a hoisted product back into a stepwise scan of many rows, as part of the product that the
/// body adds it to.
///
///   scan over(p = xs @ w) { ... p + bias + h @ r ... }
/// becomes
///   scan over(x = xs) { ... bias + concat(x, h) @ concat(w, r) ... }
///
/// With that many rows a step's product is bound by arithmetic, so hoisting gains nothing, and its
/// results take a trip through memory that costs half as much again.
///
/// It applies to 16-bit products on a GPU. The weights must be parameters that the module never
/// stores, so that cache-weight-copies can join them once. A scan within a scan is left alone.
void join_products(Module& module, const CompileOptions& options);

}  // namespace lmc
