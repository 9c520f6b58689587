#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Marks each product with a weight, to be multiplied in int8. The pass does this under precision
/// int8 only.
///
///   x @ transpose(load @w)   becomes   x @ transpose(load @w) quantized=1
///
/// A weight is an f32 parameter, or a view of one. The runtime rounds it once, with a scale for
/// each column of the result, and x in every call, with a scale for each row.
///
/// A product stays f32 if its weight has a side under 8, since that gains nothing and has too few
/// terms to even out rounding, or if it has so many terms that their sum could overflow.
void quantize_products(Module& module);

}  // namespace lmc
