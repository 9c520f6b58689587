#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Computes what is known at compile time, and applies identities that only remove work:
///
///   x + 0, x * 1, -(-x)            x
///   a chain of one movement op     one such op, or none
///   slice(concat(a, b))            a slice of a or b
///   concat(a, 0) + concat(0, b)    concat(a, b)
///   transpose(transpose(a) @ b)    transpose(b) @ a
///   a carry that never changes     its initial value
///
/// The sum of concats is the gradient of a split. Folded, a cell's gate gradients are written side
/// by side once, instead of each being padded with zeros and added.
///
/// Nothing is reassociated, and x * 0 stays, so that a NaN is not hidden. A function that is still
/// to be differentiated is left alone. What is no longer used is left to eliminate-dead-code.
/// Returns whether anything changed.
bool fold_constants(Function& function);

}  // namespace lmc
