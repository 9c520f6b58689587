#pragma once

#include "compiler/ops/scan.h"

namespace lmc {

/// Tells the values of a step that are far larger than its state and its inputs, as the terms of
/// attention's scores are. Such a value is better computed again than stored for each step.
class WideValues {
 public:
  explicit WideValues(Scan scan);

  /// False where a size is unknown, as it is before the dimensions are bound.
  bool contains(Value value) const;

 private:
  int64_t most_ = 0;
};

/// Whether a step only adds to the carry, as it does to a weight's gradient.
bool is_accumulator(Scan scan, size_t carry);

}  // namespace lmc
