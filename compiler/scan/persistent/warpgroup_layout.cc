#include "compiler/scan/persistent/warpgroup_layout.h"

#include <algorithm>
#include <ranges>

#include "compiler/backends/cuda/hopper/warpgroup.h"

namespace lmc::cuda {
namespace {

constexpr int64_t kMostLines = 256;
constexpr int64_t kCounterPieces = 8;
// One stage is being multiplied and one awaits the end of that, so only the others are on their
// way.
constexpr int64_t kLeastStages = 4;
constexpr int64_t kPortionBytes = 8 << 10;
// The L1 cache gets what shared memory leaves, and each load in flight needs a line of it.
constexpr int64_t kBytesForTheCache = 32 << 10;

int64_t rows_of(const Tiling& tiling) { return round_up(tiling.rows, 8); }

int64_t shared_pieces(const Tiling& tiling, const Tiling::Exchange& layout) {
  const int64_t rows = rows_of(tiling);
  const int64_t ring = std::min(layout.stages * layout.portion, layout.own_pieces()) * rows +
                       round_up(rows, kWarpgroupRows) - rows;
  const int64_t sums = layout.split * layout.columns / layout.slab * rows * layout.slab_pitch() / 4;
  const int64_t barriers = round_up(layout.portions(), 8);
  return std::max(ring, sums) + layout.own_pieces() * layout.lines() + barriers;
}

// Shortens the longest ring until all fit.
bool fit_rings(Tiling& tiling, int64_t shared_bytes) {
  auto products = std::views::filter(tiling.exchanges, &Tiling::Exchange::is_on_warpgroups);
  for (Tiling::Exchange& layout : products) layout.stages = layout.portions();
  while (true) {
    for (Tiling::Exchange& layout : products) layout.shared_pieces = shared_pieces(tiling, layout);
    tiling.shared_bytes = 0;
    for (const Tiling::Exchange& layout : tiling.exchanges)
      tiling.shared_bytes += layout.shared_pieces * kPieceBytes;
    if (tiling.shared_bytes <= shared_bytes) return true;
    const auto longest = std::ranges::max_element(products, {}, &Tiling::Exchange::stages);
    if (longest->stages-- <= kLeastStages) return false;
  }
}

}  // namespace

bool place_warpgroup_products(Tiling& tiling, int64_t shared_bytes) {
  for (Tiling::Exchange& layout : tiling.exchanges) {
    if (!layout.is_on_warpgroups) continue;
    layout.portion = round_up(kPortionBytes / kPieceBytes / rows_of(tiling), 2);
    if (layout.lines() > kMostLines || layout.portions() > kThreads) return false;
  }
  return fit_rings(tiling, shared_bytes - kBytesForTheCache) || fit_rings(tiling, shared_bytes);
}

int64_t warpgroup_mailbox_bytes(const Tiling& tiling, const Tiling::Exchange& layout) {
  return (kCounterPieces + 2 * layout.pieces * rows_of(tiling)) * kPieceBytes;
}

}  // namespace lmc::cuda
