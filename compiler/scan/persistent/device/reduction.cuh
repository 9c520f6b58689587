constexpr int power_of_two_from(int n) { return n > 1 ? 2 * power_of_two_from((n + 1) / 2) : 1; }

// A block's share of a row lies in a power of two of neighbouring lanes, or in whole warps. Each
// such part is summed up by shuffles, and mailed as one piece. The row's threads then combine all
// the pieces, in one order, so all get the same bits. Nothing else passes through memory.
//
// In each step, with a block barrier at the semicolon if the mailbox is in shared memory:
//   contribute, then put; send, then receive_rows, then result
//
// Besides what a mailbox needs, `Layout` has the segments of the Terms, fold and identity.
template <class Team, class Layout, template <class, class> class MailboxOf, int kResults>
class RowExchange {
 protected:
  using T = typename Layout::T;
  using Mailbox = MailboxOf<Team, Layout>;
  static constexpr int kRun = Team::kRun, kRuns = Team::kItems / kRun;
  static constexpr int kLanes = Team::kUnits / kRun < 32 ? Team::kUnits / kRun : 32;  // of a part
  static constexpr int kPartsInBlock = Team::kUnits / kRun / kLanes;
  static constexpr int kParts = Team::kBlocks * kPartsInBlock;
  // So many neighbouring lanes share out the pieces. A few are quicker to read than to shuffle.
  static constexpr int kReaders = kParts <= 4        ? 1
                                  : kParts >= kLanes ? kLanes
                                                     : power_of_two_from(kParts);
  static constexpr int kTurns = (kParts + kReaders - 1) / kReaders;

 public:
  static constexpr bool kIsPolled = Mailbox::kIsPolled;
  static constexpr int kSharedSize = Mailbox::kSharedSize;

  LMC_INLINE RowExchange(Team& team, uint4* shared, uint4* global)
      : team_(team), mailbox_(team, shared, global) {}

  LMC_INLINE void open() { mailbox_.open(); }
  LMC_INLINE void empty_mailbox() { mailbox_.open(); }
  LMC_INLINE void send(int step) { mailbox_.send(step); }
  LMC_INLINE void wait(int step) { mailbox_.wait(step); }

  // Whether all had arrived. Past the last part, a lane gets that one's piece again.
  LMC_INLINE bool fetch(int step) {
    bool is_complete = true;
    if constexpr (kParts > 1) {
      EACH(run, kRuns) EACH(turn, kTurns) {
        const int part = min(part_to_read(turn), kParts - 1);
        const uint4 piece = mailbox_.fetch(step, Mailbox::place(row_of(run), part * kPerPiece<T>));
        is_complete &= Mailbox::is_complete(piece);
        EACH(i, kResults) pieces_[run][turn][i] = element_of<T>(piece, i);
      }
    }
    return is_complete;
  }

  LMC_INLINE T result(int /*step*/, int item, int index) const {
    return results_[item / kRun][index];
  }

 protected:
  static LMC_INLINE int row_of(int run) {
    return min(Team::local_row(run * kRun), Team::kRows - 1);
  }
  static LMC_INLINE int part_to_read(int turn) { return turn * kReaders + threadIdx.x % kReaders; }
  LMC_INLINE int own_part(int run) const {
    return team_.block * kPartsInBlock + unsigned(Team::local_unit(run * kRun)) / (kLanes * kRun);
  }

  template <class Segment>
  LMC_INLINE bool counts(Segment, int item) const {
    return team_.template owns_unit<Segment::kWidth, Segment::kShare>(item);
  }

  template <int kCount = kLanes>
  static LMC_INLINE T fold(T x) {
    return fold_lanes<kCount>(x, [](T a, T b) { return Layout::fold(a, b); });
  }

  // Folds `term(turn)` over all parts.
  template <class Term>
  static LMC_INLINE T fold_parts(Term term) {
    T sum = term(0);
    if (kReaders > kParts && part_to_read(0) >= kParts) sum = Layout::identity();
    EACH(turn, kTurns) {
      if (turn > 0 && part_to_read(turn) < kParts) sum = Layout::fold(sum, term(turn));
    }
    return fold<kReaders>(sum);
  }

  // The first lanes of a part fill its piece.
  LMC_INLINE void post(int step, int run, const T (&values)[kResults]) {
    if constexpr (kParts == 1) {
      EACH(i, kResults) pieces_[run][0][i] = values[i];
    } else {
      EACH(turn, (kPerPiece<T> + kLanes - 1) / kLanes) {
        const int i = turn * kLanes + threadIdx.x % kLanes;
        mailbox_.put(step, Mailbox::place(row_of(run), own_part(run) * kPerPiece<T> + i),
                     i == 0 ? values[0] : values[kResults - 1],
                     Team::has(run * kRun) && i < kPerPiece<T>);
      }
    }
  }

  Team& team_;
  Mailbox mailbox_;
  T pieces_[kRuns][kTurns][kResults];
  T results_[kRuns][kResults];
};

// All of one level poll together, so that they wait for the L2 cache only once.
template <class Team, class... Exchanges>
LMC_INLINE void receive_rows(int step, Team& team, Exchanges&... exchanges) {
  (exchanges.wait(step), ...);
  if (threadIdx.x / 32 * 32 * Team::kRun >= Team::kRows * Team::kUnits) return;
  if constexpr ((Exchanges::kIsPolled && ...)) {
    for (int polls = 0; !__all_sync(kAllLanes, (exchanges.fetch(step) & ...)) &&
                        team.warp_keeps_waiting(++polls);) {
    }
  } else {
    (exchanges.fetch(step), ...);
  }
  (exchanges.combine(), ...);
}

// A sum, a maximum or a minimum of each row.
template <class Team, class Layout, template <class, class> class MailboxOf>
class Reduction : public RowExchange<Team, Layout, MailboxOf, 1> {
  using Base = RowExchange<Team, Layout, MailboxOf, 1>;
  using Base::kRun, Base::kRuns;
  using T = typename Layout::T;

 public:
  using Base::Base;

  // The item's element of each segment.
  LMC_INLINE void contribute(int /*step*/, int item, const T (&values)[Layout::Terms::kCount]) {
    T& sum = sums_[item / kRun];
    Layout::Terms::each([&](auto segment, int i) {
      const T term = Base::counts(segment, item) ? values[i] : Layout::identity();
      sum = item % kRun == 0 && i == 0 ? term : Layout::fold(sum, term);
    });
  }

  LMC_INLINE void put(int step) {
    EACH(run, kRuns) {
      Base::post(step, run, {Base::fold(sums_[run])});
      sums_[run] = 0;  // or a thread without the run would keep it from step to step
    }
  }

  LMC_INLINE void combine() {
    EACH(run, kRuns) {
      this->results_[run][0] =
          Base::fold_parts([&](int turn) { return this->pieces_[run][turn][0]; });
    }
  }

 private:
  T sums_[kRuns] = {};
};

// Each row's sum, and the sum of its squared distances from its mean. A part measures from the mean
// of its own units, and the team then adds how far those means lie apart (Chan, Golub and LeVeque).
// So one exchange is enough, and nothing cancels.
template <class Team, class Layout, template <class, class> class MailboxOf>
class Moments : public RowExchange<Team, Layout, MailboxOf, 2> {
  using Base = RowExchange<Team, Layout, MailboxOf, 2>;
  using Base::kRun, Base::kRuns, Base::kTurns, Base::kLanes, Base::kPartsInBlock;
  using Terms = typename Layout::Terms;
  using T = typename Layout::T;

 public:
  LMC_INLINE Moments(Team& team, uint4* shared, uint4* global) : Base(team, shared, global) {
    EACH(run, kRuns) own_[run] = size_of(Base::own_part(run));
    EACH(turn, kTurns) others_[turn] = size_of(Base::part_to_read(turn));
  }

  LMC_INLINE void contribute(int /*step*/, int item, const T (&values)[Terms::kCount]) {
    EACH(i, Terms::kCount) values_[item][i] = values[i];
  }

  LMC_INLINE void put(int step) {
    EACH(run, kRuns) {
      const T sum = sum_own_part(run, [](T x) { return x; });
      const T mean = sum * own_[run].inverse;
      const T squares = sum_own_part(run, [mean](T x) { return (x - mean) * (x - mean); });
      Base::post(step, run, {sum, squares});
    }
    EACH(item, Team::kItems) EACH(i, Terms::kCount) values_[item][i] = 0;  // as in Reduction
  }

  LMC_INLINE void combine() {
    EACH(run, kRuns) {
      const auto& pieces = this->pieces_[run];
      const T sum = Base::fold_parts([&](int turn) { return pieces[turn][0]; });
      this->results_[run][0] = sum;
      this->results_[run][1] = Base::fold_parts([&](int turn) {
        if constexpr (Base::kParts == 1) return pieces[turn][1];
        const T apart = pieces[turn][0] * others_[turn].inverse - sum * (T(1) / Terms::kWidths);
        return pieces[turn][1] + others_[turn].count * apart * apart;
      });
    }
  }

 private:
  struct Size {
    T count;
    T inverse;
  };

  // Where all are alike, it is a constant and takes no registers.
  static LMC_INLINE Size size_of(unsigned part) {
    constexpr int kMost = kLanes * kRun;
    int count = 0;
    Terms::each([&](auto segment, int) {
      const int in_block =
          min(segment.kShare, segment.kWidth - int(part / kPartsInBlock) * segment.kShare);
      count += segment.kWidth == Base::kParts * kMost
                   ? kMost
                   : max(0, min(kMost, in_block - int(part % kPartsInBlock) * kMost));
    });
    return {T(count), T(1) / T(max(count, 1))};
  }

  template <class Term>
  LMC_INLINE T sum_own_part(int run, Term term) const {
    T sums[kRun];
    EACH(l, kRun)
    Terms::each([&](auto segment, int i) {
      const int item = run * kRun + l;
      const T x = Base::counts(segment, item) ? term(values_[item][i]) : T(0);
      sums[l] = i == 0 ? x : sums[l] + x;
    });
    EACH(l, kRun - 1) sums[0] += sums[l + 1];
    return Base::fold(sums[0]);
  }

  T values_[Team::kItems][Terms::kCount] = {};
  Size own_[kRuns];
  Size others_[kTurns];
};
