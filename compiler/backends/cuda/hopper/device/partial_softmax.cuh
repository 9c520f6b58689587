// The op partial_softmax on Hopper's tensor cores. A warpgroup computes 64 rows of one part of the
// logits in its registers, and stores only the maximum and the sum of each row.

// What both kernels do with a part.
template <int kM, int kN>
class LogitParts {
 protected:
  static constexpr int kColumns = 256;  // as kSoftmaxPart
  static constexpr int kParts = parts_of(kN, kColumns);
  static constexpr int kRows = 2 * kWarpgroupRows;  // of a block
  static constexpr int kTilesDown = parts_of(kM, kRows);

  // A thread has a quarter of the columns, in groups of kVector.
  static constexpr int kVector = kN % 4 == 0 ? 4 : kN % 2 == 0 ? 2 : 1;
  static constexpr int kPlaces = kColumns / 4;
  using Logits = float[2 * kPlaces];
  using Biases = float[kPlaces];

  // Classes are dealt to the lines so that those of a group are neighbours.
  static LMC_INLINE int class_of_line(int part, int line) {
    return min_(class_at(part, line / 8 * 2 + line % 2, line % 8 / 2), kN - 1);
  }

  // Past the last class, they rule the logit out.
  static LMC_INLINE void load_biases(Biases& biases, int part, const float* bias) {
    EACH(group, kPlaces / kVector) {
      const int first = class_at(part, group * kVector, threadIdx.x % 4);
      float some[kVector];
      load<kVector, false>(some, bias + min_(first, kN - kVector));
      EACH(l, kVector) biases[group * kVector + l] = first < kN ? some[l] : minus_infinity();
    }
  }

  static LMC_INLINE void summarise(Logits& logits, const Biases& biases, int first_row, int part,
                                   float* result) {
    const auto larger = [](float a, float b) {
      asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
      return a;
    };
    const auto plus = [](float a, float b) { return a + b; };
    float largest[2];
    float total[2];
    EACH(half, 2) {
      const auto logit = [&](int place) -> float& { return logits[sum_index(half, place)]; };
      EACH(place, kPlaces) logit(place) += biases[place];
      largest[half] = fold_row(logit, larger);
      const float shift = largest[half] == minus_infinity() ? 0 : largest[half];
      total[half] = fold_row([&](int place) { return exp_(logit(place) - shift); }, plus);
    }
    const int half = threadIdx.x % 2;
    const int row = first_row + row_of_sums(half);
    if (threadIdx.x % 4 >= 2 || row >= kM) return;
    float* to = result + i64(row) * 2 * kParts + part;
    to[0] = half == 0 ? largest[0] : largest[1];
    to[kParts] = half == 0 ? total[0] : total[1];
  }

 private:
  static LMC_INLINE int class_at(int part, int place, int quarter) {
    return part * kColumns + (place / kVector * 4 + quarter) * kVector + place % kVector;
  }

  static LMC_INLINE float minus_infinity() { return bit_cast<float>(0xFF800000); }

  // In several chains, since a scheduler has no other warp to run while one waits for a result.
  template <class Term, class Fold>
  static LMC_INLINE float fold_row(Term term, Fold fold) {
    float chains[4];
    EACH(place, kPlaces) {
      chains[place % 4] = place < 4 ? term(place) : fold(chains[place % 4], term(place));
    }
    return fold_lanes<4>(fold(fold(chains[0], chains[1]), fold(chains[2], chains[3])), fold);
  }
};

// For a product so shallow that a part's weights stay in shared memory. Each part has kShares
// blocks, which take every kShares-th tile of rows. The warpgroups take turns: one multiplies while
// the other summarises, which takes about as long.
template <int kM, int kK, int kN, int kPitch, int kShares>
class ShallowSoftmax : LogitParts<kM, kN> {
  using Parts = LogitParts<kM, kN>;
  using Rows = Panel<kWarpgroupRows, kK>;
  using Weights = Panel<Parts::kColumns, kK>;

 public:
  template <class Instruction>
  static LMC_INLINE void run(const bf16* x, const bf16* w, const float* bias, float* result,
                             Instruction instruction) {
    const int part = blockIdx.x / kShares;
    const Weights weights{first_atom()};
    const Rows rows{weights.start + Weights::kBytes + warpgroup() * Rows::kBytes};
    const auto first_row = [](int tile) {
      return tile * Parts::kRows + int(threadIdx.x / kWarpgroupThreads) * kWarpgroupRows;
    };
    const auto copy_rows = [&](int tile) {
      rows.template copy<kWarpgroupThreads>(
          [&](int line) { return x + min_(first_row(tile) + line, kM - 1) * kPitch; });
    };
    weights.template copy<kThreads>(
        [&](int line) { return w + Parts::class_of_line(part, line) * kPitch; });
    copy_rows(blockIdx.x % kShares);
    typename Parts::Biases biases;
    Parts::load_biases(biases, part, bias);

    // From here on the second warpgroup is one barrier behind.
    if (warpgroup() == 1) await_copies<0>();
    _Pragma("unroll 1") for (int tile = blockIdx.x % kShares; tile < Parts::kTilesDown;
                             tile += kShares) {
      typename Parts::Logits logits;
      await_copies<0>();
      multiply<0>(logits, rows, weights, instruction);
      await_sums(logits);
      await_block();
      if (tile + kShares < Parts::kTilesDown) copy_rows(tile + kShares);
      Parts::summarise(logits, biases, first_row(tile), part, result);
    }
    if (warpgroup() == 0) await_block();
  }

 private:
  template <int kSlab, class Instruction>
  static LMC_INLINE void multiply(typename Parts::Logits& logits, Rows rows, Weights weights,
                                  Instruction instruction) {
    multiply_slabs<kK - kSlab * kSlabTerms>(logits, rows.at(kSlab), weights.at(kSlab), kSlab > 0,
                                            instruction);
    if constexpr (kSlab + 1 < Rows::kSlabs) multiply<kSlab + 1>(logits, rows, weights, instruction);
  }
};

// For any other. Both operands pass through a ring of stages, each a slab of x's rows and then w's.
// All threads fill it two stages ahead of the multiplying, on into the block's next tile.
template <int kM, int kK, int kN, int kPitch>
class DeepSoftmax : LogitParts<kM, kN> {
  using Parts = LogitParts<kM, kN>;
  using Parts::kColumns, Parts::kParts, Parts::kRows, Parts::kTilesDown;

 public:
  template <class Instruction>
  static LMC_INLINE void run(const bf16* x, const bf16* w, const float* bias, float* result,
                             Instruction instruction) {
    DeepSoftmax ring(x, w);
    for (int tile = blockIdx.x; tile < kTiles; tile += gridDim.x) {
      const int column = min_(across(tile) * kColumns + int(threadIdx.x), kN - 1);
      asm volatile("prefetch.global.L1 [%0];" ::"l"(bias + column));
      typename Parts::Logits logits;
      ring.multiply(logits, instruction);
      typename Parts::Biases biases;
      Parts::load_biases(biases, across(tile), bias);
      const int first_row = down(tile) * kRows + threadIdx.x / kWarpgroupThreads * kWarpgroupRows;
      Parts::summarise(logits, biases, first_row, across(tile), result);
    }
  }

 private:
  static constexpr int kStages = 4;  // as in emit_partial_softmax.cc
  static constexpr int kTiles = kTilesDown * kParts;
  static constexpr int kSteps = parts_of(kK, kSlabTerms);
  static constexpr int kLines = kRows + kColumns;
  static constexpr int kStageBytes = kLines * kLineBytes;
  static constexpr int kLinesAtOnce = kThreads / 8;

  LMC_INLINE DeepSoftmax(const bf16* x, const bf16* w) : x_(x), w_(w) {
    EACH(stage, kStages - 2) fill_stage();
  }

  // Tiles that run together share the larger operand, so that memory is asked for it once.
  static LMC_INLINE int down(int tile) { return kM <= kN ? tile % kTilesDown : tile / kParts; }
  static LMC_INLINE int across(int tile) { return kM <= kN ? tile / kTilesDown : tile % kParts; }

  template <class Instruction>
  LMC_INLINE void multiply(typename Parts::Logits& logits, Instruction instruction) {
    _Pragma("unroll 1") for (int step = 0; step < kSteps - 1; ++step) {
      multiply_stage<kSlabTerms>(logits, instruction, step > 0);
    }
    multiply_stage<kK - (kSteps - 1) * kSlabTerms>(logits, instruction, kSteps > 1);
    await_sums(logits);
  }

  // Past the barrier, every warp is done with the stage before the last, which is then filled.
  template <int kTerms, class Instruction>
  LMC_INLINE void multiply_stage(typename Parts::Logits& logits, Instruction instruction,
                                 bool adds) {
    await_copies<kStages - 3>();
    const unsigned stage = ring_ + multiplying_ * kStageBytes;
    multiply_slabs<kTerms>(logits, stage + warpgroup() * kWarpgroupRows * kLineBytes,
                           stage + kRows * kLineBytes, adds, instruction);
    multiplying_ = (multiplying_ + 1) % kStages;
    fill_stage();
    asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
  }

  LMC_INLINE void fill_stage() {
    if (next_tile_ < kTiles) {
      if (next_step_ == 0) {
        EACH(i, kLines / kLinesAtOnce) starts_[i] = start_of_line(i);
      }
      copy_slab<kLines, kK, kThreads>(
          ring_ + filling_ * kStageBytes, next_step_ * kSlabTerms,
          [&](int i) { return (i < kRows / kLinesAtOnce ? x_ : w_) + starts_[i]; });
      if (++next_step_ == kSteps) {
        next_step_ = 0;
        next_tile_ += gridDim.x;
      }
      filling_ = (filling_ + 1) % kStages;
    }
    commit_copies();
  }

  // Where this thread's i-th line of the next tile starts. Lines past an edge repeat the last one.
  LMC_INLINE unsigned start_of_line(int i) const {
    const int line = i * kLinesAtOnce + threadIdx.x / 8;
    if (i < kRows / kLinesAtOnce) return min_(down(next_tile_) * kRows + line, kM - 1) * kPitch;
    return Parts::class_of_line(across(next_tile_), line - kRows) * kPitch;
  }

  const bf16* x_;
  const bf16* w_;
  unsigned ring_ = first_atom();
  unsigned filling_ = 0;
  unsigned multiplying_ = 0;
  int next_tile_ = blockIdx.x;
  int next_step_ = 0;
  unsigned starts_[kLines / kLinesAtOnce];
};
