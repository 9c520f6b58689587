#pragma once

#include "compiler/analysis/dataflow.h"
#include "compiler/ir/rewrite.h"

namespace lmc {

/// The loss's derivative with respect to each value, as far as a backward sweep has summed it.
/// New nodes go to the insertion point.
class Cotangents {
 public:
  explicit Cotangents(const ValueSet& active) : active_(active) {}

  const ValueSet& active() const { return active_; }

  /// Null if nothing has reached the value.
  Value find(Value value) const;
  Value or_zeros(Value value) const;

  /// Adds a term, unless it is null or the value is not active.
  void add(Value value, Value term);

  /// Passes the cotangents of the node's results, which must be complete, on to its inputs.
  void propagate(Node& node);

 private:
  const ValueSet& active_;
  ValueMap sums_;
};

}  // namespace lmc
