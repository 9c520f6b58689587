// One warp's product of 16 columns of weights with 8 rows of the batch, 64 bytes of the inner
// dimension at a time. The weights are on the instruction's larger side, so a batch pads only to 8.
//
// Lane 4g + q holds piece q of weight columns 2g and 2g + 1, and piece q of batch row g. The
// instruction numbers the inner dimension otherwise, but alike on both sides, so sums do not
// change. It ends with the sums for those two columns and batch rows 2q and 2q + 1.

// The two pieces of weights with their words interleaved, as the instruction takes them.
struct Fragment {
  uint4 halves[2];

  static LMC_INLINE Fragment of(uint4 even, uint4 odd) {
    return {{{even.x, odd.x, even.y, odd.y}, {even.z, odd.z, even.w, odd.w}}};
  }
};

template <class T>
struct alignas(16) Square {
  T sums[2][2];  // [column][row]
};

// On tensor cores: bf16, f16, or float for tf32. With few tiles a warp would wait for each
// instruction in turn, so it keeps kChains separate sums.
template <class T, int kChains>
class TensorTile {
 public:
  using Sum = float;

  static LMC_INLINE T round(T x) {
    if constexpr (sizeof(T) == 4) {
      unsigned bits;
      asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
      return __uint_as_float(bits);
    }
    return x;
  }

  LMC_INLINE void add(const Fragment& weights, uint4 piece, int turn) {
    multiply(sums_[2 * turn % kChains], weights.halves[0], piece.x, piece.y);
    multiply(sums_[(2 * turn + 1) % kChains], weights.halves[1], piece.z, piece.w);
  }

  LMC_INLINE Square<Sum> totals() const {
    Square<Sum> square;
    EACH(i, 4) {
      Sum& sum = square.sums[i / 2][i % 2] = sums_[0][i];
      EACH(chain, kChains - 1) sum += sums_[chain + 1][i];
    }
    return square;
  }

 private:
#define LMC_MMA(shape_and_types)                        \
  asm("mma.sync.aligned." shape_and_types               \
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, " \
      "{%0, %1, %2, %3};"                               \
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])  \
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1))

  static LMC_INLINE void multiply(float (&c)[4], uint4 a, unsigned b0, unsigned b1) {
    if constexpr (kIsSame<T, bf16>) {
      LMC_MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
    } else if constexpr (kIsSame<T, f16>) {
      LMC_MMA("m16n8k16.row.col.f32.f16.f16.f32");
    } else {
      LMC_MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
    }
  }

  float sums_[kChains][4] = {};
};

// In full f32 or f64. Each lane sums its own pieces for all of the first kRows rows.
template <class T, int kRows>
class ExactTile {
 public:
  using Sum = T;

  static LMC_INLINE T round(T x) { return x; }

  LMC_INLINE void add(const Fragment& weights, uint4 piece, int /*turn*/) {
    const auto& [low, high] = weights.halves;
    const Piece<T> columns[2] = {bit_cast<Piece<T>>(uint4{low.x, low.z, high.x, high.z}),
                                 bit_cast<Piece<T>>(uint4{low.y, low.w, high.y, high.w})};
    const Piece<T> own = bit_cast<Piece<T>>(piece);
    EACH(row, kRows) EACH(i, kPerPiece<T>) {
      const T x = __shfl_sync(kAllLanes, own.elements[i], row * 4 + threadIdx.x % 4);
      EACH(column, 2) sums_[column][row] = fma(columns[column].elements[i], x, sums_[column][row]);
    }
  }

  LMC_INLINE Square<Sum> totals() const {
    Square<Sum> square = {};
    EACH(column, 2) EACH(row, kRows) {
      const Sum sum = fold_lanes<4>(sums_[column][row], [](T a, T b) { return a + b; });
      if (threadIdx.x % 4 == row / 2) square.sums[column][row % 2] = sum;
    }
    return square;
  }

 private:
  T sums_[2][kRows] = {};
};
