#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Computes each value once. A node gives way to an equal one before it, in its own region or an
/// enclosing one, and a scan keeps one of its repeated sequences, emits and carries.
///
///   scan carry(a = z, b = z) over(x = xs) { yield carry(a + x, b + x) }
/// becomes
///   scan carry(a = z) over(x = xs) { yield carry(a + x) }
///
/// Differentiation makes many of these: two biases that are added together have one gradient.
///
/// Whole scans are not compared, and a function that is still to be differentiated is left alone.
/// Returns whether anything changed.
bool eliminate_common_subexpressions(Function& function);

/// Its first part, for a region that takes no gradient itself.
bool merge_equal_nodes(Region& body);

}  // namespace lmc
