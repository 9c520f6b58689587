#pragma once

#include "compiler/ir/module.h"
#include "compiler/target/target.h"

namespace lmc {

/// Writes a product of a matrix and a vector as a sum.
///
///   x[1,k] @ transpose(w[n,k])   becomes   sum(x * w, axis 1)
///
/// Such a product only streams its matrix, so neither tensor cores nor packing gain it anything. As
/// a sum it is a generated kernel, which starts sooner than a library's and fuses with its
/// neighbours.
///
/// In a stepwise scan on a GPU only the form above changes, since a sum down columns takes two
/// launches. No other product in a scan does: its weights are packed or loaded once for all steps.
/// Nor does a quantised one.
void sum_thin_products(Function& function, const Target& target);

}  // namespace lmc
