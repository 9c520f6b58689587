// The part of a product's weights that one block keeps on chip for the whole scan. Each thread has
// a fragment for each turn and tile: the first kInRegisters in registers, the rest in shared
// memory.
//
// `Layout` has the weights' strides, and says whether neighbours can be read together.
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
  // No load is conditional, so that all can be in flight at once. One that is out of range repeats
  // another: past the operand's end it is masked, and past the result's end nobody uses it.
  static LMC_INLINE Fragment read(const T* matrix, Columns inner, Columns outer) {
    const T* even =
        matrix + inner.first * Layout::kOperandStride + outer.first * Layout::kResultStride;
    const T* odd = even + (outer.count > 1 ? Layout::kResultStride : 0);
    Piece<T> pieces[2];
    if constexpr (Layout::kHasAlignedPieces) {
      pieces[0] = bit_cast<Piece<T>>(*reinterpret_cast<const uint4*>(even));
      pieces[1] = bit_cast<Piece<T>>(*reinterpret_cast<const uint4*>(odd));
    } else {
      EACH(k, kPerPiece<T>) {
        const int offset = k < inner.count ? k * Layout::kOperandStride : 0;
        const Pair<T> pair = Layout::kHasAlignedPairs ? read_pair(even + offset)
                                                      : Pair<T>{{even[offset], odd[offset]}};
        EACH(c, 2) pieces[c].elements[k] = pair.elements[c];
      }
    }
    return Fragment::of(finish(pieces[0], inner.count), finish(pieces[1], inner.count));
  }

  static LMC_INLINE Pair<T> read_pair(const T* from) {
    if constexpr (sizeof(T) == 2)
      return bit_cast<Pair<T>>(*reinterpret_cast<const unsigned*>(from));
    return *reinterpret_cast<const Pair<T>*>(from);
  }

  static LMC_INLINE uint4 finish(Piece<T> piece, int count) {
    EACH(k, kPerPiece<T>) piece.elements[k] = Layout::Tile::round(piece.elements[k]);
    const uint4 bits = bit_cast<uint4>(piece);
    const uint4 mask = leading_ones<T>(count);
    return {pinned(bits.x & mask.x), pinned(bits.y & mask.y), pinned(bits.z & mask.z),
            pinned(bits.w & mask.w)};
  }

  uint4* const spilled_;
  Fragment held_[kInRegisters > 0 ? kInRegisters : 1];
};
