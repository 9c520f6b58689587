#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Has a scan save what its gradient needs in 16 bits, where that costs no more than a rounding.
///
///   gs = scan { ... yield emit(sigmoid(z)) };  scan over(g = gs) { ... }
/// becomes
///   zs = scan { ... yield emit(bf16(z)) };  scan over(z = zs) { g = sigmoid(f32(z)); ... }
///
/// Of a gate it saves the operand, since a gate near 1 would round to 1, and lose both its slope
/// and its rate of decay. Any other value stays f32 if its error could grow: in a sum that cancels,
/// in a function such as exp, or from step to step. So does any value that is compared or rounded.
///
/// The pass runs for plans of two calls, whose caller holds what is saved.
void narrow_residuals(Function& function, DType dtype);

}  // namespace lmc
