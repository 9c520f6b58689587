#pragma once

#include "compiler/ir/module.h"
#include "compiler/target/target.h"

namespace lmc {

/// Has a stepwise scan leave the sum of a value that it emits anyway to one reduction behind it.
///
///   total, gs = scan carry(sum = z) { yield carry(sum + g) emit(g) }
/// becomes
///   gs = scan { yield emit(g) };  total = z + sum(gs, axis 0)
///
/// This is how a bias's gradient accumulates. In the loop it reads and writes memory at every step,
/// where a persistent kernel would use a register. Under precision bf16 an emitted 16-bit copy
/// serves as well, as it does in narrow-products.
void sum_behind_scan(Function& function, Precision precision);

}  // namespace lmc
