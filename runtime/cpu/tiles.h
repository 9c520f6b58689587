#pragma once

#include <algorithm>
#include <cstdint>

#include "runtime/core/plan.h"
#include "runtime/cpu/product.h"
#include "support/arithmetic.h"

namespace lmc::runtime {

inline constexpr int64_t kCacheLine = 64;

/// A rectangle of a product's result.
struct Tile {
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;
  int64_t panel;  ///< of packed b, at `column`
};

/// Shares a product's result out among threads, and runs its epilogue on each part when it is done.
///
/// An epilogue may read the same columns of several segments, as a cell reads its gates. So each
/// segment starts a new panel, and a task takes its columns of all of them.
class Tiles {
 public:
  /// A product of at most this many rows spends its time reading b. Its tasks are single panels, so
  /// that each thread has the same ones in every step of a loop, and keeps them in its cache.
  static constexpr int64_t kThinRows = 64;

  /// Other tiles are at most `largest`, and smaller where the threads need more of them.
  Tiles(const Product& product, int64_t panel_width, Tile largest, ThreadPool& pool);

  bool is_thin() const { return m_ <= kThinRows; }
  int64_t most_rows() const { return ceil_div(m_, down_); }
  int64_t panel_count() const { return segments_ * panels_; }

  /// Calls `visit(tile, thread)` for each panel of b. The tile has no rows.
  template <class Visit>
  void for_each_panel(const Visit& visit) const {
    pool_.run(panels_, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t segment = 0; segment < segments_; ++segment) {
        for (int64_t panel = begin; panel < end; ++panel) {
          visit(in_segment(columns_of(panel, panel + 1), segment), thread);
        }
      }
    });
  }

  /// Calls `multiply(tile, thread)` on tiles that cover the result once.
  template <class Multiply>
  void run(const CpuProduct::Operands& operands, const Multiply& multiply) const {
    pool_.run(down_ * across_, [&](int64_t begin, int64_t end, int thread) {
      const int64_t together = is_thin() ? ceil_div(end - begin, turns_) : 1;
      const int64_t count = ceil_div(end - begin, together);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t task = begin + together * (operands.is_odd_step ? count - 1 - i : i);
        const Tile tile = tile_of(task, std::min(task + together, end));
        for (int64_t segment = 0; segment < segments_; ++segment) {
          multiply(in_segment(tile, segment), thread);
        }
        if (operands.epilogue == nullptr) continue;
        operands.epilogue(operands.epilogue_arguments, tile.row * width_ + tile.column,
                          (tile.row + tile.rows - 1) * width_ + tile.column + tile.columns);
      }
    });
  }

 private:
  Tile columns_of(int64_t first_panel, int64_t end_panel) const;
  Tile tile_of(int64_t first_task, int64_t end_task) const;
  Tile in_segment(Tile tile, int64_t segment) const;

  ThreadPool& pool_;
  const int64_t m_;
  const int64_t segments_;
  const int64_t width_;  ///< of a segment
  const int64_t panel_width_;
  const int64_t panels_;  ///< in a segment
  int64_t down_ = 1;
  int64_t across_ = 1;
  /// A thread reads a thin product's b in this many parts. Odd steps take them from the last, which
  /// is still in the cache.
  int64_t turns_ = 1;
};

}  // namespace lmc::runtime
