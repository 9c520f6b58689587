// The op partial_softmax on Hopper's tensor cores. A block computes a tile of logits in its
// registers, and stores only the maximum and the sum of each of its rows.
//
// The operands pass through a ring of stages in shared memory, 64 terms to a stage. All threads
// fill it two stages ahead of the multiplying, on into the block's next tile. Each of the two
// warpgroups multiplies 64 of a tile's rows.

template <int kM, int kK, int kN, int kPitch>
class PartialSoftmax {
 public:
  LMC_INLINE PartialSoftmax(const bf16* x, const bf16* w) : x_(x), w_(w) {
    extern __shared__ uint4 shared[];
    ring_ = (unsigned(__cvta_generic_to_shared(shared)) + kAtomBytes - 1) / kAtomBytes * kAtomBytes;
    EACH(stage, kStages - 2) fill_stage();
  }

  // `instruction` is the wgmma of kColumns columns.
  template <class Instruction>
  LMC_INLINE void run(const float* bias, float* result, Instruction instruction) {
    for (int tile = blockIdx.x; tile < kTiles; tile += gridDim.x) {
      const int column = min_(across(tile) * kColumns + int(threadIdx.x), kN - 1);
      asm volatile("prefetch.global.L1 [%0];" ::"l"(bias + column));
      Logits logits;
      multiply(logits, instruction);
      add_bias(logits, tile, bias);
      EACH(half, 2) summarise_row(logits, tile, half, result);
    }
  }

 private:
  // As in emit_partial_softmax.cc.
  static constexpr int kRows = 128;
  static constexpr int kColumns = 256;
  static constexpr int kDepth = 64;
  static constexpr int kStages = 4;

  static constexpr int kTilesDown = (kM + kRows - 1) / kRows;
  static constexpr int kTilesAcross = (kN + kColumns - 1) / kColumns;
  static constexpr int kTiles = kTilesDown * kTilesAcross;
  static constexpr int kSteps = (kK + kDepth - 1) / kDepth;

  // A stage is lines of 64 terms: first x's rows, then w's. Eight lines are an atom, in which
  // pieces of 16 bytes are swizzled as wgmma expects.
  static constexpr int kLineBytes = kDepth * sizeof(bf16);
  static constexpr int kAtomBytes = 8 * kLineBytes;
  static constexpr int kStageBytes = (kRows + kColumns) * kLineBytes;
  static constexpr int kLinesAtOnce = kThreads / 8;

  // A thread has two rows of a tile, and a quarter of their columns, in groups of kVector.
  static constexpr int kVector = kN % 4 == 0 ? 4 : kN % 2 == 0 ? 2 : 1;
  static constexpr int kPlaces = kColumns / 4;
  using Logits = float[2 * kPlaces];

  static LMC_INLINE float& at(Logits& logits, int half, int place) {
    return logits[place / 2 * 4 + half * 2 + place % 2];
  }

  // wgmma gives a thread two of every eight lines. Classes are dealt to the lines so that those of
  // a group are neighbours.
  static LMC_INLINE int class_at(int tile, int place, int quarter) {
    return across(tile) * kColumns + (place / kVector * 4 + quarter) * kVector + place % kVector;
  }

  // Tiles that run together share the larger operand, so that memory is asked for it once.
  static LMC_INLINE int down(int tile) {
    return kM <= kN ? tile % kTilesDown : tile / kTilesAcross;
  }
  static LMC_INLINE int across(int tile) {
    return kM <= kN ? tile / kTilesDown : tile % kTilesAcross;
  }

  static LMC_INLINE float minus_infinity() { return bit_cast<float>(0xFF800000); }

  static LMC_INLINE void add_bias(Logits& logits, int tile, const float* bias) {
    EACH(group, kPlaces / kVector) {
      const int first = class_at(tile, group * kVector, threadIdx.x % 4);
      float biases[kVector];
      load<kVector, false>(biases, bias + min_(first, kN - kVector));
      EACH(half, 2) EACH(l, kVector) {
        at(logits, half, group * kVector + l) += first < kN ? biases[l] : minus_infinity();
      }
    }
  }

  static LMC_INLINE void summarise_row(Logits& logits, int tile, int half, float* result) {
    const auto larger = [](float a, float b) {
      asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
      return a;
    };
    float largest = minus_infinity();
    EACH(place, kPlaces) largest = larger(largest, at(logits, half, place));
    largest = fold_lanes<4>(largest, larger);
    const float shift = largest == minus_infinity() ? 0 : largest;
    float total = 0;
    EACH(place, kPlaces) total += exp_(at(logits, half, place) - shift);
    total = fold_lanes<4>(total, [](float a, float b) { return a + b; });

    const int row = down(tile) * kRows + threadIdx.x / 32 * 16 + half * 8 + threadIdx.x % 32 / 4;
    if (threadIdx.x % 4 != 0 || row >= kM) return;
    float* to = result + i64(row) * 2 * kTilesAcross + across(tile);
    to[0] = largest;
    to[kTilesAcross] = total;
  }

  template <class Instruction>
  LMC_INLINE void multiply(Logits& logits, Instruction instruction) {
    constexpr int kLastTerms = kK - (kSteps - 1) * kDepth;
    _Pragma("unroll 1") for (int step = 0; step < kSteps - 1; ++step) {
      multiply_stage<kDepth / 16>(logits, instruction, step > 0);
    }
    multiply_stage<(kLastTerms + 15) / 16>(logits, instruction, kSteps > 1);
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    EACH(i, 2 * kPlaces) asm volatile("" : "+f"(logits[i])::"memory");
  }

  // Past the barrier, every warp is done with the stage before the last, which is then filled.
  template <int kInstructions, class Instruction>
  LMC_INLINE void multiply_stage(Logits& logits, Instruction instruction, bool adds) {
    asm volatile("cp.async.wait_group %0;" ::"n"(kStages - 3) : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
    const unsigned stage = ring_ + multiplying_ * kStageBytes;
    const unsigned warpgroup = __shfl_sync(kAllLanes, threadIdx.x / 128, 0);
    const auto rows = descriptor(stage + warpgroup * 64 * kLineBytes);
    const auto columns = descriptor(stage + kRows * kLineBytes);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    EACH(i, kInstructions) instruction(logits, rows + 2 * i, columns + 2 * i, adds || i > 0);
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    multiplying_ = (multiplying_ + 1) % kStages;
    fill_stage();
    asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
  }

  // Its addresses count pieces of 16 bytes.
  static LMC_INLINE unsigned long long descriptor(unsigned address) {
    constexpr unsigned long long kLayout = 1ull << 62 | (kAtomBytes / 16ull) << 32 | 1ull << 16;
    return kLayout | address % (1 << 18) / 16;
  }

  // Lines past an edge repeat the last one, and terms past the end are zeros.
  LMC_INLINE void fill_stage() {
    const int piece = threadIdx.x % 8;
    if (next_tile_ < kTiles) {
      if (next_step_ == 0) {
        EACH(i, (kRows + kColumns) / kLinesAtOnce) starts_[i] = start_of_line(i);
      }
      const int term = next_step_ * kDepth + piece * 8;
      const bool exists = kK % kDepth == 0 || term < kK;
      const unsigned to = ring_ + filling_ * kStageBytes + threadIdx.x / 8 * kLineBytes +
                          (piece ^ threadIdx.x / 8 % 8) * 16;
      EACH(i, (kRows + kColumns) / kLinesAtOnce) {
        const bf16* from = (i < kRows / kLinesAtOnce ? x_ : w_) + (exists ? term : 0) + starts_[i];
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to + i * kLinesAtOnce *
                                                                                    kLineBytes),
                     "l"(from), "r"(exists ? 16 : 0)
                     : "memory");
      }
      if (++next_step_ == kSteps) {
        next_step_ = 0;
        next_tile_ += gridDim.x;
      }
      filling_ = (filling_ + 1) % kStages;
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
  }

  // Where this thread's i-th line of the next tile starts in its operand.
  LMC_INLINE unsigned start_of_line(int i) const {
    const int line = i * kLinesAtOnce + threadIdx.x / 8;
    if (i < kRows / kLinesAtOnce) return min_(down(next_tile_) * kRows + line, kM - 1) * kPitch;
    const int place = (line - kRows) / 8 * 2 + line % 2;
    return min_(class_at(next_tile_, place, line % 8 / 2), kN - 1) * kPitch;
  }

  const bf16* x_;
  const bf16* w_;
  unsigned ring_;
  unsigned filling_ = 0;
  unsigned multiplying_ = 0;
  int next_tile_ = blockIdx.x;
  int next_step_ = 0;
  unsigned starts_[(kRows + kColumns) / kLinesAtOnce];
};
