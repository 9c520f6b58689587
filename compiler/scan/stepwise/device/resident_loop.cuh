// A loop of one product and its epilogue, on Hopper. A cluster has kRows rows for all steps. Each
// of its blocks has kUnits columns of every segment, and keeps their weights in shared memory.
//
// The product's left operand passes through global memory, where the epilogue may replace it. So
// the cluster meets twice in a step: once all have read it, and once all have written.

template <int kM, int kK, int kWidth, int kSegments, int kRows, int kUnits, int kVector>
class ResidentLoop {
  // As in emit_resident_loop.cc. Each warpgroup multiplies half of the columns.
  static constexpr int kColumns = parts_of(kSegments * kUnits, 16) * 16;
  static constexpr int kSumsPitch = parts_of(kColumns, 32) * 32 + 8;  // no bank twice in a store
  static constexpr int kBlocks = parts_of(kWidth, kUnits);
  static constexpr int kPointsInRow = kUnits / kVector;
  static constexpr int kTrips = parts_of(kRows * kPointsInRow, kThreads);

  using Weights = Panel<kColumns, kK>;
  using Rows = Panel<kWarpgroupRows, kK>;
  using Sums = float[kColumns / 4];

 public:
  LMC_INLINE ResidentLoop(const bf16* w, int pitch) {
    weights_.template copy<kThreads>([&](int line) {
      const int unit = min_(first_unit() + line % kUnits, kWidth - 1);
      return w + (min_(line / kUnits, kSegments - 1) * kWidth + unit) * pitch;
    });
    announce_writes();
  }

  LMC_INLINE ~ResidentLoop() { await_cluster(); }

  // `epilogue(row, unit, sums)` has kVector units. It loads what else it needs, and then calls
  // `sums()`. That gives their first segment, with the next kUnits further on, or null if the point
  // is only a stand-in.
  template <class Instruction, class Epilogue>
  LMC_INLINE void step(const bf16* x, int pitch, Instruction instruction, Epilogue epilogue) const {
    await_cluster();
    rows_.template copy<kThreads>(
        [&](int line) { return x + i64(min_(first_row() + line, last_row())) * pitch; });
    visit<0>(epilogue, [&] {
      Sums sums;
      multiply<0>(sums, instruction);
      announce_reads();
      await_sums(sums);
      share(sums);
      await_cluster();
    });
    announce_writes();
  }

 private:
  static LMC_INLINE int first_row() { return blockIdx.x / kBlocks * kRows; }
  static LMC_INLINE int last_row() { return min_(first_row() + kRows, kM) - 1; }
  static LMC_INLINE int first_unit() { return blockIdx.x % kBlocks * kUnits; }

  static LMC_INLINE void announce_reads() {
    asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
  }
  static LMC_INLINE void announce_writes() {
    asm volatile("barrier.cluster.arrive.release;" ::: "memory");
  }
  static LMC_INLINE void await_cluster() {
    asm volatile("barrier.cluster.wait.acquire;" ::: "memory");
  }

  // The trips nest, so that the loads of all of them are on their way during the product.
  template <int kTrip, class Epilogue, class Product>
  LMC_INLINE void visit(Epilogue epilogue, Product product) const {
    if constexpr (kTrip == kTrips) {
      product();
    } else {
      const int point = kTrip * kThreads + threadIdx.x;
      const int line = point / kPointsInRow;
      const int column = point % kPointsInRow * kVector;
      const int row = first_row() + line;
      const int unit = first_unit() + column;
      epilogue(min_(row, last_row()), min_(unit, kWidth - kVector), [&]() -> const float* {
        visit<kTrip + 1>(epilogue, product);
        return row <= last_row() && unit < kWidth ? shared_sums(line, column) : nullptr;
      });
    }
  }

  template <int kSlab, class Instruction>
  LMC_INLINE void multiply(Sums& sums, Instruction instruction) const {
    await_copies<Rows::kSlabs - 1 - kSlab>();
    multiply_slabs<kK - kSlab * kSlabTerms>(sums, rows_.at(kSlab),
                                            weights_.at(kSlab, warpgroup() * (kColumns / 2)),
                                            kSlab > 0, instruction);
    if constexpr (kSlab + 1 < Rows::kSlabs) multiply<kSlab + 1>(sums, instruction);
  }

  // They take the place of the rows.
  LMC_INLINE float* shared_sums(int line, int column) const {
    return static_cast<float*>(__cvta_shared_to_generic(rows_.start)) + line * kSumsPitch + column;
  }

  LMC_INLINE void share(const Sums& sums) const {
    const int first = threadIdx.x / kWarpgroupThreads * (kColumns / 2) + threadIdx.x % 4 * 2;
    __syncthreads();
    EACH(half, 2) EACH(pair, kColumns / 16) {
      const float values[]{sums[sum_index(half, 2 * pair)], sums[sum_index(half, 2 * pair + 1)]};
      store<2, false>(shared_sums(row_of_sums(half), first + 8 * pair), values);
    }
    __syncthreads();
  }

  const Weights weights_{first_atom()};
  const Rows rows_{first_atom() + Weights::kBytes};
};
