// How far a tensor is from the reference's, and how far it may be.
#pragma once

#include <cstdint>

#include "compiler/target/target.h"
#include "tools/reference/executor.h"

namespace lmc {

/// The relative error that a precision allows.
double tolerance_of(Precision precision);

struct Deviation {
  /// Compares the changes from `start`, unless that is empty. `rounding` is the relative error of
  /// storing an element, which is not counted.
  static Deviation measure(const Elements& actual, const Elements& expected,
                           const Elements& start = {}, double rounding = 0);

  /// The error's L2 norm over that of what was expected. So that many right elements cannot hide a
  /// wrong one, it is at least a quarter of the worst error over the largest expected element.
  /// It is infinite if an element of either tensor is not finite.
  double relative() const;

  // L2 norms.
  double error = 0;
  double size = 0;
  double uncounted = 0;

  double largest = 0;  ///< of the expected elements
  double worst_error = 0;
  int64_t worst_index = 0;
  double worst_actual = 0;
  double worst_expected = 0;
};

}  // namespace lmc
