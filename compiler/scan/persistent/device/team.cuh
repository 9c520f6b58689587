// A persistent kernel splits the batch into groups of rows, which never meet. A team of blocks
// runs each head of each group, and each block of the team owns a share of the units.

// How the blocks of a team reach each other.
enum class Link {
  kBlock,    // They need not: there is one, or nothing to exchange.
  kCluster,  // Through each other's shared memory.
  kGrid,     // Through the L2 cache.
};

// Columns [column, column + width) of a tensor. Each block owns `share` of them, and they start at
// `position` in the operand or the result of an exchange.
template <int column, int width, int position, int share>
struct Segment {
  static constexpr int kColumn = column, kWidth = width, kPosition = position, kShare = share;
};

template <class... Each>
struct Segments {
  static constexpr int kCount = sizeof...(Each), kShares = (Each::kShare + ...),
                       kWidths = (Each::kWidth + ...);

  // Calls visit(segment, index).
  template <class Visit>
  static LMC_INLINE void each(Visit visit) {
    int index = 0;
    (visit(Each{}, index++), ...);
  }
};

// A value that is computed once and kept in a register. Left to itself, the compiler saves the
// register and computes it again in every step, where each instruction adds to the step's latency.
template <class T>
LMC_INLINE T pinned(T x) {
  asm("" : "+r"(x));
  return x;
}

// One test serves a whole run, so that the instructions of its items can interleave.
// clang-format off
#define EACH_ITEM(i, Team)                                              \
  EACH(run, Team::kItems / Team::kRun) if (Team::has(run * Team::kRun)) \
  LMC_UNROLL for (int i = run * Team::kRun; i < (run + 1) * Team::kRun; ++i)
// clang-format on

// A block's share is `rows` x `units` items. They are dealt out to its threads in runs of
// neighbours. A run divides every segment but those of width 1, and every share.
template <Link link, int blocks, int rows, int batch, int heads, int units, int run, int steps,
          int lap>
class Team {
 public:
  static constexpr Link kLink = link;
  static constexpr int kBlocks = blocks, kRows = rows, kUnits = units, kRun = run, kLap = lap;
  static constexpr int kItems = (rows * units / run + kThreads - 1) / kThreads * run;
  static constexpr bool kHasLaps = lap < steps;

  const int block = blockIdx.x % blocks;
  const int number = blockIdx.x / blocks;
  const int head = unsigned(number) % heads;
  const int group = unsigned(number) / heads;

  // `arrivals` has a cache line for each team. It only ever counts up, so it needs no reset.
  LMC_INLINE Team(i64* fault, int timeout_code, i64* arrivals)
      : fault_(fault), timeout_code_(timeout_code), arrivals_(arrivals + number * 16) {}

  static LMC_INLINE int item(int i) { return start_of_run(i) + i % run; }
  static LMC_INLINE bool has(int i) {
    return (i / run + 1) * kThreads * run <= rows * units || start_of_run(i) < rows * units;
  }
  static LMC_INLINE int local_row(int i) { return start_of_run(i) / units; }
  static LMC_INLINE int local_unit(int i) { return start_of_run(i) % units + i % run; }

  // An item past the end repeats the last row or unit: it computes, but owns nothing.
  LMC_INLINE int row(int i) const { return in_batch(local_row(i)); }
  LMC_INLINE int in_batch(int local) const { return min(group * rows + local, batch - 1); }

  template <int width, int share>
  LMC_INLINE int unit(int i) const {
    if constexpr (width == 1) return 0;
    return min(block * share + local_unit(i - i % run), width - run) + i % run;
  }

  template <int width, int share>
  LMC_INLINE bool owns_unit(int i) const {
    const int local = local_unit(width == 1 ? i : i - i % run);
    return (share == units || local < share) && block * share + local < width;
  }

  template <int width, int share>
  LMC_INLINE bool owns(int i) const {
    return owns_unit<width, share>(i) && (batch % rows == 0 || group * rows + local_row(i) < batch);
  }

  // Every wait ends. A poll of the L2 cache takes under half a microsecond, so after a few seconds
  // the kernel reports a fault and runs on without waiting.
  LMC_INLINE bool keeps_waiting(int polls) {
    if (polls == kMaxPolls) {
      report_fault(fault_, timeout_code_, blockIdx.x);
      has_given_up_ = true;
    }
    return !has_given_up_;
  }

  // The same for a loop that a whole warp must leave together.
  LMC_INLINE bool warp_keeps_waiting(int polls) {
    return __all_sync(kAllLanes, keeps_waiting(polls));
  }

  // A barrier in two halves, so that work can go between them.
  LMC_INLINE void arrive() {
    if constexpr (link == Link::kCluster) asm volatile("barrier.cluster.arrive;" ::: "memory");
    if constexpr (link == Link::kGrid) {
      __syncthreads();
      if (threadIdx.x != 0) return;
      asm volatile("atom.add.release.gpu.u64 %0, [%1], 1;"
                   : "=l"(ticket_)
                   : "l"(arrivals_)
                   : "memory");
    }
  }

  LMC_INLINE void wait() {
    if constexpr (link == Link::kCluster) asm volatile("barrier.cluster.wait;" ::: "memory");
    if (link == Link::kGrid && threadIdx.x == 0) {
      const i64 everyone = (ticket_ / blocks + 1) * blocks;
      i64 arrived = ticket_ + 1;
      int polls = 0;
      do {
        asm volatile("ld.acquire.gpu.u64 %0, [%1];" : "=l"(arrived) : "l"(arrivals_) : "memory");
      } while (arrived < everyone && keeps_waiting(++polls));
    }
    has_given_up_ = __syncthreads_or(has_given_up_);
  }

  // Mailboxes in global memory have a slot for each step of a lap, and are emptied between laps.
  template <class... Exchanges>
  LMC_INLINE void start_lap(int step, Exchanges&... exchanges) {
    if (step == 0 || step % lap != 0) return;
    arrive();
    wait();
    (exchanges.empty_mailbox(), ...);
    arrive();
    wait();
  }

 private:
  static constexpr int kMaxPolls = 1 << 23;

  static LMC_INLINE unsigned start_of_run(int i) {
    return (i / run * kThreads + threadIdx.x) * run;
  }

  i64* const fault_;
  const int timeout_code_;
  i64* const arrivals_;
  i64 ticket_;
  bool has_given_up_ = false;
};
