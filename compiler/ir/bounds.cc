#include "compiler/ir/bounds.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "compiler/ir/division.h"

namespace lmc {
namespace {

using Offsets = std::map<std::string, Dim>;

/// The same polynomial, in how far each symbol is above 1 and its offset.
Dim from_one(const Dim& dim, const Offsets& offsets = {}) {
  Dim sum = dim.constant();
  for (const auto& [symbols, coefficient] : dim.terms()) {
    Dim term = coefficient;
    for (const std::string& name : symbols)
      term = term * (Dim::symbol(name) + 1 + (offsets.contains(name) ? offsets.at(name) : 0));
    sum = sum + term;
  }
  return sum;
}

/// With q = divide_up(steps, 16), steps is 16 * (q - 1) and at least 1 more. Nothing is learnt from
/// the quotient of anything but a plain dimension.
Offsets offsets_by_quotients(const Dim& dim) {
  Offsets offsets;
  for (const auto& [symbols, coefficient] : dim.terms()) {
    for (const std::string& name : symbols) {
      const std::optional<Quotient> quotient = Quotient::of(name);
      if (quotient)
        offsets[to_string(quotient->dividend - (quotient->divisor - 1))] =
            Dim::symbol(name) * quotient->divisor;
    }
  }
  return offsets;
}

bool has_only_slopes(const Dim& dim, int sign) {
  return std::ranges::all_of(dim.terms() | std::views::values,
                             [&](int64_t slope) { return (slope > 0) == (sign > 0); });
}

}  // namespace

// A gap that only grows with the dimensions is least where all are 1, and one that only shrinks is
// least at their bounds.
bool is_surely_at_most(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) return a.constant() <= b.constant();
  const Dim gap = b - a;
  const Dim shifted = from_one(gap, offsets_by_quotients(gap));
  if (has_only_slopes(shifted, 1)) return shifted.constant() >= 0;
  return has_only_slopes(from_one(gap), -1) && gap.bound() >= 0;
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
