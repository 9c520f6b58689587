#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Where a few blocks of a local nest each leave a part of a gradient, adds slices in place of a
/// reduction.
///
///   sum(parts, axis)   becomes   parts[0] + parts[1]
///
/// A reduction is stored in the order of the blocks. Slices are inlined where the gradient is used.
void add_parts(Function& function);

}  // namespace lmc
