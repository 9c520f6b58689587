#include "compiler/ir/bounds.h"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace lmc {
namespace {

/// The same polynomial, in how far each dimension is above 1.
Dim from_one(const Dim& dim) {
  Dim sum = dim.constant();
  for (const auto& [symbols, coefficient] : dim.terms()) {
    Dim term = coefficient;
    for (const std::string& name : symbols) term = term * (Dim::symbol(name) + 1);
    sum = sum + term;
  }
  return sum;
}

}  // namespace

// A gap that only grows with the dimensions is least where all are 1, and one that only shrinks is
// least at their bounds.
bool is_surely_at_most(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) return a.constant() <= b.constant();
  const Dim gap = b - a;
  const Dim shifted = from_one(gap);
  const auto slopes = shifted.terms() | std::views::values;
  if (std::ranges::all_of(slopes, [](int64_t slope) { return slope > 0; }))
    return shifted.constant() >= 0;
  return std::ranges::all_of(slopes, [](int64_t slope) { return slope < 0; }) && gap.bound() >= 0;
}

bool may_vanish(const Dim& extent) { return !extent.is_static() && !is_surely_at_most(1, extent); }

void require_elements(const Shape& shape, std::string_view owner) {
  if (std::ranges::any_of(shape, may_vanish))
    throw NeedsFixedShape("{} covers {}, which is empty in some calls", owner, shape);
}

int64_t known_factor(const Dim& dim) {
  int64_t factor = std::abs(dim.constant());
  for (const auto& term : dim.terms()) factor = std::gcd(factor, term.second);
  return factor;
}

Extents bounds_of(const Shape& shape) {
  Extents extents(shape.size());
  std::ranges::transform(shape, extents.begin(), &Dim::bound);
  return extents;
}

}  // namespace lmc
