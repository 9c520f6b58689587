#include "runtime/cpu/tiles.h"

#include <algorithm>
#include <limits>

#include "runtime/cpu/host.h"

namespace lmc::runtime {
namespace {

/// Multiply-adds below which a task is not worth handing to another thread.
constexpr double kMinTaskWork = 1 << 15;
/// Each tile fetches its own operands, which takes as long as so many more rows and columns would.
constexpr double kCostOfEdge = 12;
/// Threads differ in speed, and the others wait for this much of the last one's tile.
constexpr double kCostOfLastTile = 0.2;
constexpr int64_t kMostFurtherCuts = 64;
constexpr int64_t kTurns = 8;

/// For comparing ways to cut one product.
double estimate_time(double rows, double columns, int64_t tiles, int64_t threads) {
  const double turns = static_cast<double>(ceil_div(tiles, threads));
  return (rows + kCostOfEdge) * (columns + kCostOfEdge) *
         (turns + (threads > 1 ? kCostOfLastTile : 0));
}

}  // namespace

Tiles::Tiles(const Product& product, int64_t panel_width, Tile largest, ThreadPool& pool)
    : pool_(pool),
      m_(product.m),
      segments_(product.segments()),
      width_(product.n / segments_),
      panel_width_(panel_width),
      panels_(ceil_div(width_, panel_width)) {
  const double work = static_cast<double>(product.m * product.n) * static_cast<double>(product.k);
  const auto worthwhile = static_cast<int64_t>(std::clamp(work / kMinTaskWork, 1.0, 0x1p40));
  if (is_thin()) {
    across_ = std::min(panels_, worthwhile);
    const int64_t bytes = product.k * product.n * static_cast<int64_t>(sizeof(float));
    if (bytes > l2_cache_bytes() * pool.size()) turns_ = kTurns;
    return;
  }
  const int64_t least_down = ceil_div(m_, largest.rows);
  const int64_t least_across =
      ceil_div(panels_, std::max<int64_t>(largest.columns / panel_width, 1));
  const int64_t threads = std::min<int64_t>(pool.size(), worthwhile);
  const int64_t further = std::min(2 * threads, kMostFurtherCuts);
  double best = std::numeric_limits<double>::infinity();
  for (int64_t down = least_down; down <= std::min(least_down + further, m_); ++down) {
    for (int64_t across = least_across; across <= std::min(least_across + further, panels_);
         ++across) {
      const double time =
          estimate_time(static_cast<double>(m_) / down, static_cast<double>(width_) / across,
                        down * across, threads);
      if (time >= best) continue;
      best = time;
      down_ = down;
      across_ = across;
    }
  }
}

Tile Tiles::columns_of(int64_t first_panel, int64_t end_panel) const {
  const int64_t column = first_panel * panel_width_;
  return {.column = column,
          .columns = std::min(end_panel * panel_width_, width_) - column,
          .panel = first_panel};
}

Tile Tiles::tile_of(int64_t first_task, int64_t end_task) const {
  const int64_t band = first_task / across_;
  const auto panel_of = [&](int64_t task) { return (task - band * across_) * panels_ / across_; };
  Tile tile = columns_of(panel_of(first_task), panel_of(end_task));
  tile.row = band * m_ / down_;
  tile.rows = (band + 1) * m_ / down_ - tile.row;
  return tile;
}

Tile Tiles::in_segment(Tile tile, int64_t segment) const {
  tile.column += segment * width_;
  tile.panel += segment * panels_;
  return tile;
}

}  // namespace lmc::runtime
