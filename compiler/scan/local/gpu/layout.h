#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "compiler/ir/type.h"

namespace lmc {

inline constexpr int64_t kLanes = 32;
/// Of a thread's number, the bits that tell the lanes of a warp apart.
inline constexpr uint32_t kLaneBits = kLanes - 1;

/// The side of the smallest matrix that tensor cores take.
inline constexpr int64_t kTile = 16;

/// How an axis is dealt out: in each turn, a run of neighbours to each of some threads.
struct Spread {
  uint32_t bits = 0;  ///< of a thread's number, those that tell these threads apart
  int64_t run = 1;    ///< it divides the extent
  int64_t turns = 1;

  /// With the longest run that wastes no register. `threads` and `stride` are powers of two.
  static Spread of(const Dim& extent, int64_t threads, int64_t stride);

  int64_t threads() const { return int64_t{1} << std::popcount(bits); }
  int64_t registers() const { return run * turns; }
};

/// Which elements of a tensor each thread of a block has. Threads whose numbers differ only in bits
/// that no axis uses have the same ones.
struct ThreadLayout {
  Shape extents;
  std::vector<Spread> spreads;
  /// Whether it is over the threads that run the steps. The block's others only help between spans.
  bool is_for_workers = false;

  /// Neighbouring threads get neighbouring elements.
  static ThreadLayout dense(const Shape& extents, int64_t threads, bool is_for_workers);

  /// As tensor cores leave a matrix, whose extents are multiples of kTile: see device/tiles.cuh.
  static ThreadLayout of_tiles(const Shape& extents, int64_t threads);

  int64_t registers() const;
  uint32_t bits() const;
  /// The place of a register along each axis.
  Extents coordinates(int64_t number) const;

  ThreadLayout without(const Axes& axes) const;
  ThreadLayout transposed(const Axes& permutation) const;
  /// For a shape that differs only in axes of extent 1.
  ThreadLayout reshaped(const Shape& shape) const;

  /// To and from ScanChoice::tiling.
  Axes numbers() const;
  static ThreadLayout of(const Axes& numbers);
};

}  // namespace lmc
