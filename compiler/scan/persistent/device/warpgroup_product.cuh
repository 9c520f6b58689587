// A product with fixed weights for a grid with many rows, on Hopper's wgmma. A block keeps its
// weights in shared memory, and a warpgroup multiplies 64 rows by them. As in Product, kSplit
// neighbouring blocks may each take a part of the operand, for the columns of all of them.
//
// An operand of so many rows is too large to poll. So the blocks count their arrivals, and the copy
// engine then brings it in portions, through a ring of kStages. It has two slots in global memory:
// nobody puts step t + 2 before all have arrived at t + 1, and so have read t.
//
// The operand lies as [piece][row] and the weights as [piece][column], which wgmma takes without a
// swizzle. The sums take the place of the ring, and each block reads its own from all the parts.
// The same count keeps the next step from replacing them too soon. compute-sanitizer's racecheck
// follows no order through global memory, so it reports those reads.
//
// It has the steps of a Product. Its `Layout` has the wgmma `instruction`, and kPortion (in
// pieces), kStages, kSlab and kPitch in place of the crews and the window.
template <class Team, class Layout, template <class, class> class /*MailboxOf*/>
class WarpgroupProduct {
  using T = typename Layout::T;
  using Operand = typename Layout::Operand;
  using Result = typename Layout::Result;
  static constexpr int kRun = Team::kRun, kRuns = Team::kItems / kRun;
  static constexpr int kSplit = Layout::kSplit, kColumns = Result::kShares;
  static constexpr int kRows = parts_of(Team::kRows, 8) * 8;
  static constexpr int kLines = parts_of(kSplit * kColumns, 8) * 8;  // of weights
  static constexpr int kWarpgroups = parts_of(kRows, kWarpgroupRows);
  static constexpr int kPieces = Layout::kPieces / kSplit;
  static constexpr int kPortion = Layout::kPortion, kStages = Layout::kStages;
  static constexpr int kPortions = parts_of(kPieces, kPortion);
  static constexpr int kRefills = kPortions - kStages;
  // Sums lie in slabs of kSlab columns, each with its rows kPitch apart.
  static constexpr int kSlab = Layout::kSlab, kPitch = Layout::kPitch;

  // In pieces. A warpgroup reads 64 rows, even if there are fewer.
  static constexpr int kRingSize = (kStages < kPortions ? kStages * kPortion : kPieces) * kRows +
                                   kWarpgroups * kWarpgroupRows - kRows;
  static constexpr int kSumsSize = kSplit * kColumns / kSlab * kRows * kPitch / 4;
  static constexpr int kWeightsAt = kRingSize > kSumsSize ? kRingSize : kSumsSize;
  static constexpr int kBarriersAt = kWeightsAt + kPieces * kLines;
  static constexpr int kCounterSize = 8, kSlotSize = Layout::kPieces * kRows;
  static constexpr int kFetcher = kWarps - 2;  // a warp

  using Sums = float[kLines / 2];

 public:
  static constexpr int kGlobalSize = kCounterSize + 2 * kSlotSize;
  static constexpr int kSharedSize = kBarriersAt + parts_of(kPortions, 8) * 8;

  LMC_INLINE WarpgroupProduct(Team& team, uint4* shared, uint4* global)
      : team_(team), shared_(shared), global_(global + i64(team.number) * kGlobalSize) {}

  // The others may still be reading this block's sums.
  LMC_INLINE ~WarpgroupProduct() {
    if constexpr (kSplit > 1) meet_in_cluster();
  }

  // A barrier of the whole team must follow.
  LMC_INLINE void open() {
    for (int i = team_.block * kThreads + threadIdx.x; i < kGlobalSize;
         i += Team::kBlocks * kThreads) {
      global_[i] = {};
    }
    if (threadIdx.x < kPortions) {
      asm volatile("mbarrier.init.shared.b64 [%0], 1; mbarrier.init.shared.b64 [%1], %2;"
                   :
                   : "r"(landed(threadIdx.x)), "r"(spent(threadIdx.x)), "n"(4 * kWarpgroups)
                   : "memory");
    }
  }

  LMC_INLINE void empty_mailbox() {}

  // A thread takes a piece of two columns at a time, and a warp whole cache lines of those.
  LMC_INLINE void load(const T* matrix) {
    constexpr int kAbreast = Layout::kHasAlignedPieces ? 4 : kLines / 2;
    constexpr int kAll = kPieces * kLines / 2, kInFlight = 8;
    const auto piece = [](unsigned i) { return i / kAbreast % kPieces; };
    const auto line = [](unsigned i) {
      return 2 * (i / kAbreast / kPieces * kAbreast + i % kAbreast);
    };
    _Pragma("unroll 1") for (int first = threadIdx.x; first < kAll; first += kInFlight * kThreads) {
      const auto nth = [&](int turn) { return min(first + turn * kThreads, kAll - 1); };
      ColumnPair pairs[kInFlight];
      EACH(turn, kInFlight) {
        pairs[turn] = read_weights<Layout>(
            matrix, columns_of_piece<Layout>(rank() * kPieces + piece(nth(turn))),
            columns_of_result<Result>(team_.block - rank(), line(nth(turn))));
      }
      EACH(turn, kInFlight) EACH(c, 2) {
        if (first + turn * kThreads < kAll)
          shared_[kWeightsAt + piece(nth(turn)) * kLines + line(nth(turn)) + c] =
              pairs[turn].pieces[c];
      }
    }
    fence_shared();
  }

  // The item's element of each segment. The last of a run stores them all.
  LMC_INLINE void contribute(int step, int item, const T (&values)[Operand::kCount]) {
    Operand::each([&](auto segment, int i) {
      using S = decltype(segment);
      constexpr int kCount = S::kWidth == 1 ? 1 : kRun;
      held_[i][item % kCount] = Layout::Tile::round(values[i]);
      const int first = item - item % kCount;
      if (item != first + kCount - 1 || !team_.template owns_unit<S::kWidth, S::kShare>(first))
        return;
      const unsigned unit = team_.template unit<S::kWidth, S::kShare>(first);
      const int piece = S::kPosition / kPerPiece<T> + unit / kPerPiece<T>;
      Pack<T, kCount> run;
      EACH(l, kCount) run.elements[l] = held_[i][l];
      T* to = reinterpret_cast<T*>(slot(step) + piece * kRows + Team::local_row(first));
      *reinterpret_cast<Run<T, kCount>*>(to + unit % kPerPiece<T>) = bit_cast<Run<T, kCount>>(run);
    });
  }

  LMC_INLINE void put(int /*step*/) {}

  // The release holds up its warp, so another one fetches. That one comes late to its loads and
  // stores, which would otherwise stand in line before its polls.
  LMC_INLINE void send(int step) {
    if (threadIdx.x == kThreads - 1)
      asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(global_) : "memory");
    if (uniform_warp() == kFetcher) start_copies(step);
  }

  LMC_INLINE void receive(int step) {
    const int warp = uniform_warp();
    const bool fetches = warp == kFetcher;
    if (kWarpgroups == 1 && warp >= 4) {
      if (fetches) EACH(portion, kRefills) refill(step, portion);
      return;
    }
    const int first_row = kWarpgroups == 1 ? 0 : warp / 4 * kWarpgroupRows;
    Sums sums;
    EACH(portion, kPortions) {
      await_phase(landed(portion), step);
      multiply(sums, first_row, portion);
      if (portion == 0 || portion > kRefills) continue;
      asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
      if (is_elected())
        asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(spent(portion - 1)) : "memory");
      if (kWarpgroups > 1 && fetches) refill(step, portion - 1);
    }
    await_sums(sums);
    asm volatile("bar.sync 1, %0;" ::"n"(kWarpgroups * kWarpgroupThreads) : "memory");
    store_sums(sums, first_row);
  }

  // All loads come before any sum, since one from another block takes long.
  LMC_INLINE void settle(int /*step*/) {
    if constexpr (kSplit > 1) meet_in_cluster();
    Pack<float, kRun> parts[kRuns][Result::kCount][kSplit] = {};
    EACH(run, kRuns) {
      Result::each([&](auto segment, int i) {
        const int first = run * kRun;
        const int unit =
            segment.kWidth == 1 ? 0 : min(Team::local_unit(first), segment.kShare - kRun);
        const int place =
            place_of_sum(Team::local_row(first), rank() * kColumns + segment.kPosition) + unit;
        if (Team::has(first)) EACH(part, kSplit) parts[run][i][part] = read_sums(part, place);
      });
    }
    EACH(run, kRuns) EACH(i, Result::kCount) EACH(l, kRun) {
      results_[run * kRun + l][i] = total<kSplit>(parts[run][i], l);
    }
  }

  LMC_INLINE float result(int /*step*/, int item, int segment) const {
    Result::each([&](auto each, int i) {
      if (i == segment && each.kWidth == 1) item -= item % kRun;
    });
    return results_[item][segment];
  }

 private:
  static constexpr int size_of(int portion) {
    return portion + 1 < kPortions ? kPortion : kPieces - portion * kPortion;
  }

  // These order plain accesses before those of the copy engine and of wgmma. A fence for both kinds
  // of memory would be far slower than the two.
  static LMC_INLINE void fence_shared() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }
  static LMC_INLINE void fence_global() { asm volatile("fence.proxy.async.global;" ::: "memory"); }

  static LMC_INLINE int uniform_warp() { return __shfl_sync(kAllLanes, threadIdx.x / 32, 0); }

  // One lane of a whole warp. The assembler then knows that a copy's addresses are uniform.
  static LMC_INLINE bool is_elected() {
    unsigned is_it;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xFFFFFFFF; selp.u32 %0, 1, 0, p; }"
                 : "=r"(is_it));
    return is_it;
  }

  // As a tree, so that blocks that start at different parts get the same bits.
  template <int kCount>
  static LMC_INLINE float total(const Pack<float, kRun>* parts, int l) {
    if constexpr (kCount == 1) {
      return parts->elements[l];
    } else {
      return total<kCount / 2>(parts, l) + total<kCount / 2>(parts + kCount / 2, l);
    }
  }

  static LMC_INLINE int place_of_sum(int row, unsigned line) {
    return (line / kSlab * kRows + row) * kPitch + line % kSlab;
  }

  // A barrier's own release would also wait for the stores to global memory.
  static LMC_INLINE void meet_in_cluster() {
    asm volatile(
        "fence.release.sync_restrict::shared::cta.cluster;"
        "barrier.cluster.arrive.relaxed; barrier.cluster.wait.acquire;" ::
            : "memory");
  }

  // Of `lines` rows or columns from that piece of shared memory on.
  LMC_INLINE unsigned long long descriptor_at(int piece, int lines) const {
    const unsigned low = address(0) % (1 << 18) / 16 + (piece + (lines << 16));
    return bit_cast<unsigned long long>(uint2{low, 8});  // eight lines are eight pieces
  }

  LMC_INLINE int rank() const { return team_.block % unsigned(kSplit); }
  LMC_INLINE unsigned address(int piece) const { return __cvta_generic_to_shared(shared_ + piece); }
  LMC_INLINE unsigned landed(int portion) const { return address(kBarriersAt + portion); }
  LMC_INLINE unsigned spent(int portion) const { return landed(portion) + 8; }
  LMC_INLINE uint4* slot(unsigned step) const {
    return global_ + kCounterSize + step % 2 * kSlotSize;
  }

  // Each block starts with its own part, so that they do not all ask the same one.
  LMC_INLINE Pack<float, kRun> read_sums(int part, int place) const {
    const float* own = reinterpret_cast<const float*>(shared_) + place;
    if (part == 0) return *reinterpret_cast<const Pack<float, kRun>*>(own);
    return read_remote<kRun>(in_block(rank() ^ part, own));
  }

  // By a whole warp.
  LMC_INLINE void start_copies(unsigned step) {
    for (int portion = threadIdx.x % 32; portion < kPortions; portion += 32) {
      asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                   :
                   : "r"(landed(portion)), "r"(size_of(portion) * kRows * 16)
                   : "memory");
    }
    fence_shared();
    unsigned arrived;
    int polls = 0;
    do {
      asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(arrived) : "l"(global_) : "memory");
    } while (__any_sync(kAllLanes, int(arrived - (step + 1) * Team::kBlocks) < 0) &&
             team_.warp_keeps_waiting(++polls));
    fence_global();
    if (is_elected()) EACH(portion, kStages) copy(step, portion);
  }

  LMC_INLINE void refill(int step, int spent_portion) const {
    await_phase(spent(spent_portion), step);
    if (is_elected()) copy(step, spent_portion + kStages);
  }

  LMC_INLINE void copy(int step, int portion) const {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
        :
        : "r"(address(portion % kStages * kPortion * kRows)),
          "l"(slot(step) + (rank() * kPieces + portion * kPortion) * kRows),
          "r"(size_of(portion) * kRows * 16), "r"(landed(portion))
        : "memory");
  }

  // Neither a copy nor a warp of this block waits for another block, so this needs no limit.
  static LMC_INLINE void await_phase(unsigned barrier, unsigned step) {
    asm volatile(
        "{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }"
        :
        : "r"(barrier), "r"(step % 2)
        : "memory");
  }

  // An instruction takes two pieces. A loop that stayed a loop would have each await the last.
  LMC_INLINE void multiply(Sums& sums, int first_row, int portion) const {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    EACH(i, kPortion / 2) {
      if (2 * i >= size_of(portion)) continue;
      const int in_ring = portion % kStages * kPortion + 2 * i;
      const int piece = portion * kPortion + 2 * i;
      Layout::instruction(sums, descriptor_at(in_ring * kRows + first_row, kRows),
                          descriptor_at(kWeightsAt + piece * kLines, kLines), piece > 0);
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  }

  LMC_INLINE void store_sums(const Sums& sums, int first_row) const {
    EACH(half, 2) {
      const int row = first_row + row_of_sums(half);
      if (kRows % kWarpgroupRows != 0 && row >= kRows) continue;
      EACH(pair, kLines / 8) {
        const unsigned line = 8 * pair + threadIdx.x % 4 * 2;
        if (line >= kSplit * kColumns) continue;
        write_run(reinterpret_cast<float*>(shared_) + place_of_sum(row, line),
                  sums[sum_index(half, 2 * pair)], sums[sum_index(half, 2 * pair + 1)]);
      }
    }
  }

  Team& team_;
  uint4* const shared_;
  uint4* const global_;  // the count of arrivals, and then the slots
  T held_[Operand::kCount][kRun];
  float results_[Team::kItems][Result::kCount];
};
