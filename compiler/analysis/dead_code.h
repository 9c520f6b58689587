#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Erases what no store and no yield of the region depends on: nodes, and a scan's emits,
/// sequences and carries, even carries that feed themselves or each other.
///
/// Other passes can then leave behind what they replace, and gradient rules need not ask which of
/// their results are wanted. The region's own arguments stay. Returns whether anything went.
bool eliminate_dead_code(Region& region);

}  // namespace lmc
