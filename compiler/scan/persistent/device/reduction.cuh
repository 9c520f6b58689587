constexpr int power_of_two_from(int n) { return n > 1 ? 2 * power_of_two_from((n + 1) / 2) : 1; }

// Each block sums up its own units of a row and mails the result as one piece. Then each block
// combines all the pieces, in one order, so all get the same bits. A warp takes a row at a time.
//
// In each step, with a block barrier at each semicolon:
//   contribute; put; send, then receive; settle, then result
//
// Besides what a mailbox needs, `Layout` has the segments of the Terms, fold and identity. A block
// keeps kKept numbers for each item, and gets kResults for each row.
template <class Team, class Layout, template <class, class> class MailboxOf, int kKept,
          int kResults>
class RowExchange {
 protected:
  using T = typename Layout::T;
  using Mailbox = MailboxOf<Team, Layout>;
  static constexpr int kItems = Team::kRows * Team::kUnits;
  static constexpr int kTurns = (Team::kBlocks + 31) / 32;
  // So many neighbouring lanes hear from all blocks, and the others repeat them.
  static constexpr int kLanes = kTurns > 1 ? 32 : power_of_two_from(Team::kBlocks);
  static constexpr int kRowTurns = (Team::kRows + kWarps - 1) / kWarps;

 public:
  static constexpr int kSharedSize =
      Mailbox::kSharedSize + ((kKept * kItems + kResults * Team::kRows) * sizeof(T) + 15) / 16;

  LMC_INLINE RowExchange(Team& team, uint4* shared, uint4* global)
      : team_(team),
        mailbox_(team, shared, global),
        kept_(reinterpret_cast<T*>(shared + Mailbox::kSharedSize)) {}

  LMC_INLINE void open() { mailbox_.open(); }
  LMC_INLINE void empty_mailbox() { mailbox_.open(); }
  LMC_INLINE void send(int step) { mailbox_.send(step); }
  LMC_INLINE void settle(int /*step*/) {}

  LMC_INLINE T result(int /*step*/, int item, int index) const {
    return results(Team::local_row(item))[index];
  }

 protected:
  static LMC_INLINE int lane() { return threadIdx.x % 32; }
  static LMC_INLINE bool has_row(int turn) {
    return turn * kWarps + threadIdx.x / 32 < Team::kRows;
  }
  static LMC_INLINE int row_of(int turn) {
    return min(turn * kWarps + int(threadIdx.x / 32), Team::kRows - 1);
  }
  static LMC_INLINE int block_of(int turn) { return 32 * turn + lane() % kLanes; }
  template <int kCount = 32>
  static LMC_INLINE T fold_warp(T x) {
    return fold_lanes<kCount>(x, [](T a, T b) { return Layout::fold(a, b); });
  }

  LMC_INLINE T* results(int row) const { return kept_ + kKept * kItems + kResults * row; }

  // The first lanes of a warp fill the block's piece of a row.
  LMC_INLINE void post(int step, int row_turn, T value) {
    const int place = Mailbox::place(row_of(row_turn), team_.block * kPerPiece<T> + lane());
    mailbox_.put(step, place, value, has_row(row_turn) && lane() < kPerPiece<T>);
  }

  // Each lane gets the pieces of its blocks. Past the last block, it gets that one's again.
  LMC_INLINE void collect(int step, Piece<T> (&pieces)[kRowTurns][kTurns]) {
    bool is_complete;
    int polls = 0;
    do {
      is_complete = true;
      EACH(j, kRowTurns) EACH(turn, kTurns) {
        const int block = min(block_of(turn), Team::kBlocks - 1);
        const uint4 piece = mailbox_.fetch(step, Mailbox::place(row_of(j), block * kPerPiece<T>));
        is_complete &= Mailbox::is_complete(piece);
        pieces[j][turn] = bit_cast<Piece<T>>(piece);
      }
    } while (!__all_sync(kAllLanes, is_complete) && team_.warp_keeps_waiting(++polls));
  }

  // Folds `term(turn)` over all blocks.
  template <class Term>
  static LMC_INLINE T fold_blocks(Term term) {
    T sum = Layout::identity();
    EACH(turn, kTurns) {
      if (block_of(turn) < Team::kBlocks) sum = Layout::fold(sum, term(turn));
    }
    return fold_warp<kLanes>(sum);
  }

  Team& team_;
  Mailbox mailbox_;
  T* const kept_;
};

// A sum, a maximum or a minimum of each row.
template <class Team, class Layout, template <class, class> class MailboxOf>
class Reduction : public RowExchange<Team, Layout, MailboxOf, 1, 1> {
  using Base = RowExchange<Team, Layout, MailboxOf, 1, 1>;
  using Base::kRowTurns, Base::kTurns, Base::kept_, Base::lane, Base::row_of, Base::has_row;
  using T = typename Layout::T;

 public:
  using Base::Base;

  // The item's element of each segment.
  LMC_INLINE void contribute(int item, const T (&values)[Layout::Terms::kCount]) {
    T sum = Layout::identity();
    Layout::Terms::each([&](auto segment, int i) {
      using S = decltype(segment);
      if (this->team_.template owns_unit<S::kWidth, S::kShare>(item))
        sum = Layout::fold(sum, values[i]);
    });
    kept_[Team::item(item)] = sum;
  }

  LMC_INLINE void put(int step) {
    EACH(j, kRowTurns) {
      T sum = Layout::identity();
      for (int unit = lane(); unit < Team::kUnits; unit += 32) {
        sum = Layout::fold(sum, kept_[row_of(j) * Team::kUnits + unit]);
      }
      Base::post(step, j, Base::fold_warp(sum));
    }
  }

  LMC_INLINE void receive(int step) {
    this->mailbox_.wait(step);
    if (!has_row(0)) return;
    Piece<T> pieces[kRowTurns][kTurns];
    Base::collect(step, pieces);
    EACH(j, kRowTurns) {
      const T sum = Base::fold_blocks([&](int turn) { return pieces[j][turn].elements[0]; });
      if (has_row(j) && lane() == 0) Base::results(row_of(j))[0] = sum;
    }
  }
};

// Each row's sum, and the sum of its squared distances from its mean. A block measures from the
// mean of its own units, and the team then adds how far those means lie apart (Chan, Golub and
// LeVeque). So one exchange is enough, and nothing cancels.
template <class Team, class Layout, template <class, class> class MailboxOf>
class Moments : public RowExchange<Team, Layout, MailboxOf, Layout::Terms::kCount, 2> {
  using Terms = typename Layout::Terms;
  using Base = RowExchange<Team, Layout, MailboxOf, Terms::kCount, 2>;
  using Base::kItems, Base::kRowTurns, Base::kTurns, Base::kept_, Base::lane, Base::row_of,
      Base::has_row;
  using T = typename Layout::T;

 public:
  LMC_INLINE Moments(Team& team, uint4* shared, uint4* global)
      : Base(team, shared, global), own_(size_of(team.block)) {
    EACH(turn, kTurns) others_[turn] = size_of(Base::block_of(turn));
  }

  LMC_INLINE void contribute(int item, const T (&values)[Terms::kCount]) {
    EACH(i, Terms::kCount) kept_[i * kItems + Team::item(item)] = values[i];
  }

  LMC_INLINE void put(int step) {
    EACH(j, kRowTurns) {
      const T sum = sum_own_units(row_of(j), [](T x) { return x; });
      const T mean = sum * own_.inverse;
      const T squares = sum_own_units(row_of(j), [mean](T x) { return (x - mean) * (x - mean); });
      Base::post(step, j, lane() == 0 ? sum : squares);
    }
  }

  LMC_INLINE void receive(int step) {
    this->mailbox_.wait(step);
    if (!has_row(0)) return;
    Piece<T> pieces[kRowTurns][kTurns];
    Base::collect(step, pieces);
    EACH(j, kRowTurns) {
      const T sum = Base::fold_blocks([&](int turn) { return pieces[j][turn].elements[0]; });
      const T squares = Base::fold_blocks([&](int turn) {
        const Piece<T>& piece = pieces[j][turn];
        const T apart = piece.elements[0] * others_[turn].inverse - sum * (T(1) / Terms::kWidths);
        return piece.elements[1] + others_[turn].count * apart * apart;
      });
      if (has_row(j) && lane() < 2) Base::results(row_of(j))[lane()] = lane() == 0 ? sum : squares;
    }
  }

 private:
  // Of a block's part of a row.
  struct Size {
    T count;
    T inverse;
  };

  template <class S>
  static LMC_INLINE int units_of(S /*segment*/, int block) {
    return max(0, min(S::kShare, S::kWidth - block * S::kShare));
  }

  static LMC_INLINE Size size_of(int block) {
    int count = 0;
    Terms::each([&](auto segment, int) { count += units_of(segment, block); });
    return {T(count), T(1) / T(max(count, 1))};
  }

  template <class Term>
  LMC_INLINE T sum_own_units(int row, Term term) const {
    T sum = 0;
    Terms::each([&](auto segment, int i) {
      const T* values = kept_ + i * kItems + row * Team::kUnits;
      EACH(turn, (segment.kShare + 31) / 32) {
        const int unit = 32 * turn + lane();
        if (unit < units_of(segment, this->team_.block)) sum += term(values[unit]);
      }
    });
    return Base::fold_warp(sum);
  }

  const Size own_;
  Size others_[kTurns];
};
