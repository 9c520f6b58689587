// For each unit of a row, a reduction of kTerms terms that are a formula of the row's vectors and
// of memory. Attention has two: its scores, and its context. Every block gets the whole vectors,
// and reduces for its own units, with kLanes threads for each.
//
// In each step, with a block barrier at each semicolon:
//   contribute; send, then receive; result
template <class Team, class Layout, template <class, class> class MailboxOf>
class Attention {
  using T = typename Layout::T;
  using Operand = typename Layout::Operand;
  using Mailbox = MailboxOf<Team, Layout>;
  static constexpr int kRows = Team::kRows, kShare = Layout::kShare, kLanes = Layout::kLanes;
  static constexpr int kResults = kRows * kShare;
  static constexpr int kPitch = Layout::kPieces + 1;  // The 1 spreads the rows over the banks.

 public:
  static constexpr int kSharedSize =
      Mailbox::kSharedSize + kRows * kPitch + (kResults + kPerPiece<T> - 1) / kPerPiece<T>;

  LMC_INLINE Attention(Team& team, uint4* shared, uint4* global)
      : team_(team),
        mailbox_(team, shared, global),
        vectors_(shared + Mailbox::kSharedSize),
        results_(reinterpret_cast<T*>(vectors_ + kRows * kPitch)) {}

  LMC_INLINE void open() { mailbox_.open(); }
  LMC_INLINE void empty_mailbox() { mailbox_.open(); }
  LMC_INLINE void put(int /*step*/) {}
  LMC_INLINE void send(int step) { mailbox_.send(step); }
  LMC_INLINE void settle(int /*step*/) {}

  // The item's element of each vector.
  LMC_INLINE void contribute(int step, int item, const T (&values)[Operand::kCount]) {
    Operand::each([&](auto segment, int i) {
      using S = decltype(segment);
      const int unit = team_.template unit<S::kWidth, S::kShare>(item);
      mailbox_.put(step, Mailbox::place(Team::local_row(item), S::kPosition + unit), values[i],
                   team_.template owns_unit<S::kWidth, S::kShare>(item));
    });
  }

  // term(row, unit, index, operand), where operand(i, place) is an element of vector i.
  template <class Term>
  LMC_INLINE void receive(int step, Term term) {
    gather(step);
    _Pragma("unroll 1") for (int first = 0; first < kResults; first += kThreads / kLanes) {
      const unsigned result = first + threadIdx.x / kLanes;
      const int row = result / kShare, unit = team_.block * kShare + result % kShare;
      const auto operand = [&](int vector, int place) {
        Operand::each([&](auto segment, int i) { place += i == vector ? segment.kPosition : 0; });
        return reinterpret_cast<const T*>(vectors_ + row * kPitch)[place];
      };
      T sum = Layout::identity();
      if (result < kResults && unit < Layout::kWidth) {
        const int in_batch = team_.in_batch(row), lane = threadIdx.x % kLanes;
        _Pragma("unroll 32") for (int turn = 0; turn < Layout::kTerms / kLanes; ++turn) sum =
            Layout::fold(sum, term(in_batch, unit, turn * kLanes + lane, operand));
        const int last = Layout::kTerms / kLanes * kLanes + lane;
        if (last < Layout::kTerms) sum = Layout::fold(sum, term(in_batch, unit, last, operand));
      }
      sum = fold_lanes<kLanes>(sum, [](T a, T b) { return Layout::fold(a, b); });
      if (result < kResults && threadIdx.x % kLanes == 0) results_[result] = sum;
    }
  }

  LMC_INLINE T result(int /*step*/, int item, int /*index*/) const {
    return results_[Team::local_row(item) * kShare + min(Team::local_unit(item), kShare - 1)];
  }

 private:
  // Of the pieces in a slot's order.
  static LMC_INLINE int row_of(unsigned piece) { return piece / 4 % kRows; }
  static LMC_INLINE int column_of(unsigned piece) { return piece / (4 * kRows) * 4 + piece % 4; }

  LMC_INLINE void gather(int step) {
    constexpr int kAll = kRows * Layout::kPieces, kTurns = (kAll + kThreads - 1) / kThreads;
    constexpr int kWindow = kTurns < 8 ? kTurns : 8;
    mailbox_.wait(step);
    _Pragma("unroll 1") for (int first = threadIdx.x; first < kTurns * kThreads;
                             first += kWindow * kThreads) {
      bool is_complete;
      int polls = 0;
      do {
        uint4 pieces[kWindow];
        EACH(turn, kWindow) {
          const int piece = min(first + turn * kThreads, kAll - 1);
          pieces[turn] =
              mailbox_.fetch(step, Mailbox::place(row_of(piece), column_of(piece) * kPerPiece<T>));
        }
        is_complete = true;
        EACH(turn, kWindow) {
          const unsigned piece = first + turn * kThreads;
          is_complete &= Mailbox::is_complete(pieces[turn]);
          if (piece < kAll) vectors_[row_of(piece) * kPitch + column_of(piece)] = pieces[turn];
        }
      } while (!__all_sync(kAllLanes, is_complete) && team_.warp_keeps_waiting(++polls));
    }
    __syncthreads();
  }

  Team& team_;
  Mailbox mailbox_;
  uint4* const vectors_;
  T* const results_;
};
