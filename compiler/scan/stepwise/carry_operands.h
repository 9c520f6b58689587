#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Has a stepwise scan carry the 16-bit copy of a carry, rather than make it at the next step.
///
///   scan carry(h = h0) { ... bf16(h) @ w ...; yield carry(next) }
/// becomes
///   scan carry(h = h0, copy = bf16(h0)) { ... copy @ w ...; yield carry(next, bf16(next)) }
///
/// The kernel that ends a step then writes the copy, so a step is two launches instead of three.
///
/// Likewise for an operand that join-products made of carries and slices: a step then also writes
/// the next step's slice, and the last one writes its own again.
void carry_operands(Function& function);

}  // namespace lmc
