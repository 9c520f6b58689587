// A matmul of two matrices in shared memory, by all the warps of a block.
//
// The result is cut into blocks of 8 x 8, which are dealt out in turn to kDown x kAcross warps. Of
// each of its warp's blocks, lane 4g + q has columns 2q and 2q + 1 of row g.

template <int kRows, int kColumns>
struct Tiles {
  float sums[kRows][kColumns];
};

// A matrix whose rows lie kPitch apart, or else its columns.
template <class T, int kPitch, bool kByColumns>
struct Stored {
  using Element = T;
  static constexpr bool kIsByColumns = kByColumns;

  const T* first;

  // Where this lane points, for the block that starts there.
  LMC_INLINE const T* line(int row, int column) const {
    const int lane = threadIdx.x % 8;
    return first + (kByColumns ? (column + lane) * kPitch + row : (row + lane) * kPitch + column);
  }
};

// A thread gets kRows x kColumns elements. The sums have kDepth terms.
template <int kRows, int kColumns, int kDepth, int kDown, int kAcross, class A, class B>
LMC_INLINE Tiles<kRows, kColumns> multiply_tiles(A a, B b) {
  const int across = threadIdx.x / 32 % kAcross, down = threadIdx.x / 32 / kAcross % kDown;
  const int block = threadIdx.x / 8 % 4;
  Tiles<kRows, kColumns> tiles = {};
  // One load brings the right side of two turns, if they come in pairs.
  constexpr int kTurns = kDepth % 32 == 0 ? 2 : 1;
  EACH(round, kDepth / 16 / kTurns) {
    const int first = 16 * kTurns * round;
    unsigned left[kTurns][kRows / 2][4], right[kColumns / 2][2 * kTurns];
    EACH(j, kColumns / 2) {
      const int column = 8 * (j * kAcross + across);
      load_blocks<!B::kIsByColumns>(right[j], b.line(first + block % (2 * kTurns) * 8, column));
    }
    EACH(turn, kTurns) EACH(i, kRows / 2) {
      const int row = 8 * ((2 * i + block % 2) * kDown + down);
      load_blocks<A::kIsByColumns>(left[turn][i], a.line(row, first + 16 * turn + block / 2 * 8));
    }
    EACH(turn, kTurns) EACH(j, kColumns / 2) EACH(i, kRows / 2) {
      multiply_blocks<typename A::Element>(&tiles.sums[2 * i][2 * j], &tiles.sums[2 * i + 1][2 * j],
                                           left[turn][i],
                                           {right[j][2 * turn], right[j][2 * turn + 1]});
    }
  }
  return tiles;
}
