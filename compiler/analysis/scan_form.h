#pragma once

#include <vector>

#include "compiler/ops/scan.h"

namespace lmc {

/// Where the elements of a scan's carries meet, and where they never do. Strategies start from it.
struct ScanForm {
  /// A contraction or a reduction in the body.
  struct Mixing {
    const Node* node;
    Value weights;  ///< a contraction's operand that is the same at every step, if it has one
  };

  explicit ScanForm(Scan scan);

  Scan scan;
  std::vector<Mixing> mixings;
  /// The body's other nodes that no generated kernel can hold, such as an inner scan.
  std::vector<const Node*> commands;

  /// For each carry and each of its axes, the first node at which two of its indices meet. It is
  /// null for an axis along which the scan falls apart into independent ones, as a batch does.
  std::vector<std::vector<const Node*>> meetings;
};

}  // namespace lmc
