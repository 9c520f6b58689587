#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Proves, for every value of the bounded dimensions, what the verifier checks only of numbers:
/// slices are in range, pads grow, and reshapes keep their elements.
///
/// A tensor that is empty in some calls, such as all steps but the last, may only be moved and
/// computed on element by element. Throws NeedsFixedShape.
void check_bounded_shapes(Function& function);

}  // namespace lmc
