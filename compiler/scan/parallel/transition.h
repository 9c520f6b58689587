#pragma once

#include <vector>

#include "compiler/analysis/dataflow.h"

namespace lmc {

/// The proof that a step takes its carries to A * carries + b, where A has small blocks.
struct Transition {
  /// An element of a carry, at every index of the axes that never meet.
  struct Component {
    size_t carry;
    int64_t number;  ///< row-major, over the carry's other axes
  };

  /// Throws Unfit with the op that breaks it.
  explicit Transition(Scan scan);

  /// The values that follow from the carries and lead to the next ones.
  ValueSet path;
  /// For each carry, its shape with 1 for each axis that never meets.
  std::vector<Shape> blocks;
  std::vector<Component> components;
};

}  // namespace lmc
