#pragma once

#include "compiler/ir/graph.h"

namespace lmc {

/// The rules of fold-constants for ops that only move elements, and for sums of concats.
/// Returns a simpler value equal to the node's result, built at the insertion point, or null.
Value fold_movement(const Node& node);

}  // namespace lmc
