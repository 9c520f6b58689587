// A piece of weights for each of two neighbouring columns of the result.
struct ColumnPair {
  uint4 pieces[2];
};

// The result's columns from `column` on, as they are counted through the blocks from `block` on.
template <class Result>
LMC_INLINE Columns columns_of_result(int block, unsigned column) {
  const int owner = block + column / Result::kShares;
  Columns columns;
  Result::each([&](auto segment, int) {
    const int offset = column % Result::kShares - segment.kPosition;
    const int unit = (segment.kWidth == 1 ? 0 : owner * segment.kShare) + offset;
    if (offset >= 0 && offset < segment.kShare && unit < segment.kWidth) {
      columns = {segment.kColumn + unit, segment.kWidth - unit};
    }
  });
  return columns;
}

// `Layout` has the weights' strides, and says whether neighbours can be read together.
//
// No load is conditional, so that all can be in flight at once. One that is out of range repeats
// another: past the operand's end it is masked, and past the result's end nobody uses it.
template <class Layout, class T>
LMC_INLINE ColumnPair read_weights(const T* matrix, Columns inner, Columns outer) {
  const T* even =
      matrix + inner.first * Layout::kOperandStride + outer.first * Layout::kResultStride;
  const T* odd = even + (outer.count > 1 ? Layout::kResultStride : 0);
  Piece<T> pieces[2];
  if constexpr (Layout::kHasAlignedPieces) {
    pieces[0] = bit_cast<Piece<T>>(read_run<kPerPiece<T>>(even));
    pieces[1] = bit_cast<Piece<T>>(read_run<kPerPiece<T>>(odd));
  } else {
    EACH(k, kPerPiece<T>) {
      const int offset = k < inner.count ? k * Layout::kOperandStride : 0;
      const Pair<T> pair = Layout::kHasAlignedPairs ? bit_cast<Pair<T>>(read_run<2>(even + offset))
                                                    : Pair<T>{{even[offset], odd[offset]}};
      EACH(c, 2) pieces[c].elements[k] = pair.elements[c];
    }
  }
  const uint4 mask = leading_ones<T>(inner.count);
  ColumnPair pair;
  EACH(c, 2) {
    EACH(k, kPerPiece<T>) pieces[c].elements[k] = Layout::Tile::round(pieces[c].elements[k]);
    const uint4 bits = bit_cast<uint4>(pieces[c]);
    pair.pieces[c] = {pinned(bits.x & mask.x), pinned(bits.y & mask.y), pinned(bits.z & mask.z),
                      pinned(bits.w & mask.w)};
  }
  return pair;
}

// The part of a product's weights that one block keeps on chip for the whole scan. Each thread has
// a fragment for each turn and tile: the first kInRegisters in registers, the rest in shared
// memory.
template <class Layout, int kCount>
class Weights {
  using T = typename Layout::T;
  static constexpr int kInRegisters = Layout::kInRegisters;

 public:
  static constexpr int kSharedSize = (kCount - kInRegisters) * 2 * kThreads;

  LMC_INLINE explicit Weights(uint4* shared) : spilled_(shared + threadIdx.x) {}

  // `inner` and `outer` give the operand's and the result's columns of each fragment.
  template <class Inner, class Outer>
  LMC_INLINE void load(const T* matrix, Inner inner, Outer outer) {
    _Pragma("unroll 8") for (int i = kInRegisters; i < kCount; ++i) {
      const Fragment fragment = read(matrix, inner(i), outer(i));
      EACH(half, 2) spilled_[(2 * (i - kInRegisters) + half) * kThreads] = fragment.halves[half];
    }
    EACH(i, kInRegisters) held_[i] = read(matrix, inner(i), outer(i));
  }

  LMC_INLINE Fragment operator[](int index) const {
    if (index < kInRegisters) return held_[index];
    const uint4* halves = spilled_ + (index - kInRegisters) * 2 * kThreads;
    return {{halves[0], halves[kThreads]}};
  }

 private:
  static LMC_INLINE Fragment read(const T* matrix, Columns inner, Columns outer) {
    const ColumnPair pair = read_weights<Layout>(matrix, inner, outer);
    return Fragment::of(pair.pieces[0], pair.pieces[1]);
  }

  uint4* const spilled_;
  Fragment held_[kInRegisters > 0 ? kInRegisters : 1];
};
