#include "compiler/scan/local/gpu/layout.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "compiler/kernel/memory.h"

namespace lmc {
namespace {

constexpr int64_t kLongestRun = 4;

/// The last axis that twice its threads would fill well, else the one with most left to share.
std::optional<size_t> axis_to_spread(const Extents& runs, const Extents& threads) {
  std::optional<size_t> longest;
  const auto share = [&](size_t axis) { return ceil_div(runs[axis], threads[axis]); };
  for (size_t axis = runs.size(); axis-- > 0;) {
    if (share(axis) == 1) continue;
    if (4 * round_up(runs[axis], 2 * threads[axis]) <= 5 * runs[axis]) return axis;
    if (!longest || share(axis) > share(*longest)) longest = axis;
  }
  return longest;
}

}  // namespace

Spread Spread::of(const Dim& extent, int64_t threads, int64_t stride) {
  const int64_t share = ceil_div(extent.bound(), threads);
  const int64_t run = std::gcd(std::gcd(known_factor(extent), share), kLongestRun);
  return {static_cast<uint32_t>((threads - 1) * stride), run, share / run};
}

ThreadLayout ThreadLayout::dense(const Shape& extents, int64_t threads, bool is_for_workers) {
  Extents runs = bounds_of(extents);
  const int64_t share = ceil_div(product(runs), threads);
  for (size_t axis = runs.size(); axis-- > 0;) {
    if (runs[axis] == 1) continue;
    int64_t run = std::gcd(known_factor(extents[axis]), kLongestRun);
    while (run > share) run /= 2;
    runs[axis] /= run;
    break;
  }
  Extents counts(runs.size(), 1);
  for (int64_t used = 1; used < threads; used *= 2) {
    if (const std::optional<size_t> axis = axis_to_spread(runs, counts)) counts[*axis] *= 2;
  }
  ThreadLayout layout{extents, std::vector<Spread>(extents.size()), is_for_workers};
  int64_t stride = 1;
  for (size_t axis = extents.size(); axis-- > 0; stride *= counts[axis])
    layout.spreads[axis] = Spread::of(extents[axis], counts[axis], stride);
  return layout;
}

// A warp's part is as square as it can be, so that it loads the least.
ThreadLayout ThreadLayout::of_tiles(const Shape& extents, int64_t threads) {
  constexpr uint32_t kRowLanes = 0b11100;
  constexpr uint32_t kColumnLanes = 0b11;
  int64_t rows = extents[0].extent();
  int64_t columns = extents[1].extent();
  uint32_t down = 1;
  uint32_t across = 1;
  while (down * across * kLanes < threads) {
    const bool can_halve_rows = rows % (2 * kTile) == 0;
    if (columns % kTile == 0 && (columns > rows || !can_halve_rows)) {
      columns /= 2;
      across *= 2;
    } else if (can_halve_rows) {
      rows /= 2;
      down *= 2;
    } else {
      break;
    }
  }
  const auto warps = [](uint32_t count, uint32_t stride) -> uint32_t {
    return (count - 1) * stride * kLanes;
  };
  return {extents,
          {{kRowLanes | warps(down, across), 1, rows / 8},
           {kColumnLanes | warps(across, 1), 2, columns / 8}},
          true};
}

int64_t ThreadLayout::registers() const {
  int64_t count = 1;
  for (const Spread& spread : spreads) count *= spread.registers();
  return count;
}

uint32_t ThreadLayout::bits() const {
  uint32_t all = 0;
  for (const Spread& spread : spreads) all |= spread.bits;
  return all;
}

Extents ThreadLayout::coordinates(int64_t number) const {
  Extents places(spreads.size());
  for (size_t axis = spreads.size(); axis-- > 0; number /= spreads[axis].registers())
    places[axis] = number % spreads[axis].registers();
  return places;
}

ThreadLayout ThreadLayout::without(const Axes& axes) const {
  Axes kept;
  for (int64_t axis = 0; axis < std::ssize(extents); ++axis) {
    if (std::ranges::count(axes, axis) == 0) kept.push_back(axis);
  }
  return transposed(kept);
}

ThreadLayout ThreadLayout::transposed(const Axes& permutation) const {
  ThreadLayout layout{.is_for_workers = is_for_workers};
  for (const int64_t axis : permutation) {
    layout.extents.push_back(extents[axis]);
    layout.spreads.push_back(spreads[axis]);
  }
  return layout;
}

ThreadLayout ThreadLayout::reshaped(const Shape& shape) const {
  ThreadLayout layout{shape, std::vector<Spread>(shape.size()), is_for_workers};
  for (size_t from = 0, to = 0; to < shape.size(); ++to) {
    if (shape[to] == 1) continue;
    while (extents.at(from) == 1) ++from;
    layout.spreads[to] = spreads[from++];
  }
  return layout;
}

Axes ThreadLayout::numbers() const {
  Axes numbers;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    numbers.insert(numbers.end(), {extents[axis].extent(), spreads[axis].bits, spreads[axis].run,
                                   spreads[axis].turns});
  }
  return numbers;
}

ThreadLayout ThreadLayout::of(const Axes& numbers) {
  ThreadLayout layout{.is_for_workers = true};
  for (size_t i = 0; i + 3 < numbers.size(); i += 4) {
    layout.extents.emplace_back(numbers[i]);
    layout.spreads.push_back(
        {static_cast<uint32_t>(numbers[i + 1]), numbers[i + 2], numbers[i + 3]});
  }
  return layout;
}

}  // namespace lmc
