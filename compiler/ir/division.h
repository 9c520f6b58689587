// Extents that divide, as the length of a strided convolution does.
//
// A quotient that no polynomial gives is one more symbol, whose name is its own text:
// `floor_div(steps+1,2)`. So equal quotients are equal symbols, and neither a Dim's arithmetic nor
// a model file needs a case for them.
#pragma once

#include <functional>
#include <set>

#include "compiler/ir/type.h"

namespace lmc {

/// The quotient, rounded down. The divisor must be positive. Throws NeedsFixedShape if a bounded
/// dimension may leave a remainder.
Dim floor_div(const Dim& dividend, int64_t divisor);

/// The quotient, rounded up, of an extent that is at least 1. That may be bounded: the quotient is
/// then at least 1 too, and greatest at the bounds, as a bounded dimension is.
Dim divide_up(const Dim& dividend, int64_t divisor);

/// What such a symbol stands for. Neither part is negative.
struct Quotient {
  static constexpr std::string_view kName = "floor_div";

  Dim dividend;
  int64_t divisor;

  /// Nothing for any other symbol.
  static std::optional<Quotient> of(std::string_view symbol);
};

/// The names of the dimensions that it depends on, those in quotients too.
std::set<std::string> dimensions_in(const Dim& dim);

/// The extent with each dimension replaced.
Dim substitute(const Dim& dim, const std::function<Dim(const std::string&)>& value_of);

}  // namespace lmc
