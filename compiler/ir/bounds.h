// Bounded dimensions stay symbols through the whole compiler, and each call gives them a value from
// 1 to their bound. Code may decide by `Dim::bound` what only affects speed. What affects a result
// must hold for every value, so `Dim::extent` refuses to give a number.
#pragma once

#include "compiler/ir/type.h"
#include "support/error.h"

namespace lmc {

/// The graph can be compiled only with a number in place of a bounded dimension.
struct NeedsFixedShape : Error {
  template <class... Args>
  explicit NeedsFixedShape(std::string_view reason, const Args&... args)
      : Error("this model needs a fixed shape: {}\n  to fix: use --dim in place of --bound",
              strf(reason, args...)) {}
};

/// Whether a <= b in every call. It may miss a case that is true.
bool is_surely_at_most(const Dim& a, const Dim& b);
/// Whether it is 0 in some calls only, as `steps - 1` is.
bool may_vanish(const Dim& extent);
/// Throws NeedsFixedShape if one of the extents may vanish.
void require_elements(const Shape& shape, std::string_view owner);

/// The largest number that is known to divide it in every call; 0 for 0.
int64_t known_factor(const Dim& dim);

Extents bounds_of(const Shape& shape);

}  // namespace lmc
