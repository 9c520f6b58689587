#include <algorithm>
#include <numeric>

#include "compiler/builder/scan.h"
#include "compiler/ir/origin.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"

namespace lmc {

Value cumsum(Value x, int64_t axis, bool reverse) {
  const Origin origin("cumsum");
  axis = resolve_axis({.name = "cumsum"}, x, axis);
  if (x.dtype() == DType::kBool) x = cast(x, DType::kI32);
  // A sum in 16 bits soon stops growing.
  const DType wide = computed_in(x.dtype());

  Axes swapped(x.rank());
  std::iota(swapped.begin(), swapped.end(), 0);
  std::swap(swapped[0], swapped[axis]);
  const Value terms = transpose(cast(x, wide), swapped);
  const auto add = [](Value total, Value term) {
    const Value next = total + term;
    return Step{.carries = {next}, .emits = {next}};
  };
  const Value start = zeros({wide, without_first(terms.shape())});
  const Value sums = scan({start}, {terms}, add, {.reverse = reverse}).emits[0];
  return cast(transpose(sums, swapped), x.dtype());
}

}  // namespace lmc
