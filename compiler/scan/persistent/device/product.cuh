// A product with fixed weights. A block computes its own kColumns of the result. Its warps form
// kCrews, which share out those columns. Each crew reads the whole operand, and its warps split the
// inner dimension: in turn t, warp w multiplies chunk t * kCrewSize + w. So more crews read more,
// and leave fewer partial sums.
//
// Every block then reads the whole operand, and for a wide one the L2 cache is the limit. So kSplit
// neighbouring blocks, a cluster, may each read a part of it, multiply that for the columns of all
// of them, and push each other the sums.
//
// In each step, with a block barrier at each semicolon:
//   contribute, then put; send, then receive; settle, then result
//
// Besides what a mailbox and the weights need, `Layout` has the Result's segments,
// kSplit, kCrews, the Tile, and a kWindow of turns to fetch ahead.
template <class Team, class Layout, template <class, class> class MailboxOf>
class Product {
  using T = typename Layout::T;
  using Operand = typename Layout::Operand;
  using Result = typename Layout::Result;
  using Tile = typename Layout::Tile;
  using Sum = typename Tile::Sum;
  using Mailbox = MailboxOf<Team, Layout>;
  static constexpr int kRows = Team::kRows, kColumns = Result::kShares, kSplit = Layout::kSplit;
  static constexpr int kCrews = Layout::kCrews, kCrewSize = kWarps / kCrews;
  static constexpr int kTiles = (kSplit * kColumns + 16 * kCrews - 1) / (16 * kCrews);  // of a crew
  static constexpr int kRowTiles = (kRows + 7) / 8;
  static constexpr int kChunks = Layout::kPieces / 4 / kSplit;
  static constexpr int kTurns = (kChunks + kCrewSize - 1) / kCrewSize;
  static constexpr int kBusyWarps = kChunks < kCrewSize ? kChunks : kCrewSize;  // of a crew
  static constexpr int kWindow = Layout::kWindow;

  // Sums lie as a tile leaves them, [pair of rows][column][2], or row by row for runs of items.
  static constexpr int kRun = Team::kRun, kColumnStride = kRun > 1 ? 1 : 2;
  static constexpr bool kPutsPairs = kRun > 1 && sizeof(T) == 2;
  static_assert(kRun == 1 || kSplit == 1);
  static constexpr int kPairs = (kRows + 1) / 2;
  static constexpr int kPitch =
      32 * kCrews * kTiles + 8;  // The 8 spreads a warp's sums over the banks.
  static constexpr int kRowStride = kRun > 1 ? kPitch / 2 : 1;
  static constexpr int kPiecesFromEach = kPairs * 2 * kColumns / kPerPiece<Sum>;
  static constexpr int kPushTurns = (kSplit * kPiecesFromEach + kThreads - 1) / kThreads;

  using OwnWeights = Weights<Layout, kTurns * kTiles>;
  using SplitSums = Inbox<kSplit * kPiecesFromEach>;
  static constexpr int kPartialSumsAt = Mailbox::kSharedSize + OwnWeights::kSharedSize;
  static constexpr int kSplitSumsAt =
      kPartialSumsAt + kBusyWarps * kPairs * kPitch / kPerPiece<Sum>;

 public:
  static constexpr int kSharedSize = kSplitSumsAt + (kSplit > 1 ? SplitSums::kSharedSize : 0);

  LMC_INLINE Product(Team& team, uint4* shared, uint4* global)
      : team_(team),
        mailbox_(team, shared, global),
        weights_(shared + Mailbox::kSharedSize),
        partial_sums_(reinterpret_cast<Sum*>(shared + kPartialSumsAt)),
        split_sums_(shared + kSplitSumsAt) {
    EACH(item, Team::kItems) find_places(item);
    EACH(j, kRowTiles) {
      fetch_from_[j] =
          pinned(Mailbox::place(min(8 * j + g(), kRows - 1), piece_of(0) * kPerPiece<T>));
    }
    store_to_ =
        pinned((warp() * kPairs + q()) * kPitch + kColumnStride * (16 * first_tile() + 2 * g()));
  }

  LMC_INLINE void open() {
    mailbox_.open();
    if constexpr (kSplit > 1) split_sums_.open();
  }

  LMC_INLINE void empty_mailbox() { mailbox_.open(); }

  LMC_INLINE void load(const T* matrix) {
    const auto inner = [&](int i) {
      return has_chunk(i / kTiles) ? columns_of_piece<Layout>(piece_of(i / kTiles)) : Columns{};
    };
    weights_.load(matrix, inner, [&](int i) { return columns_of_tile(first_tile() + i % kTiles); });
  }

  // The item's element of each segment.
  LMC_INLINE void contribute(int step, int item, const T (&values)[Operand::kCount]) {
    Operand::each([&](auto segment, int i) {
      if constexpr (Mailbox::kPerWord == 2 || kPutsPairs) {
        halves_[item][i] = values[i].bits;
      } else {
        const int place = put_to_[item][i];
        mailbox_.put(step, place + Mailbox::place(0, segment.kPosition), Tile::round(values[i]),
                     place >= 0);
      }
    });
  }

  // Where a word holds two units and there are no runs, an even lane has the first and its
  // neighbour the second. All lanes come here, since a shuffle of only some is far slower.
  LMC_INLINE void put(int step) {
    if constexpr (kPutsPairs) {
      EACH(pair, Team::kItems / 2)
      Operand::each([&](auto segment, int i) {
        const unsigned second = segment.kWidth == 1 ? 0 : halves_[2 * pair + 1][i];
        const int place = put_to_[2 * pair][i];
        mailbox_.put(step, place + Mailbox::place(0, segment.kPosition),
                     __byte_perm(halves_[2 * pair][i], second, 0x5410), place >= 0);
      });
    } else if constexpr (Mailbox::kPerWord == 2) {
      unsigned words[Team::kItems][Operand::kCount];
      EACH(item, Team::kItems)
      Operand::each([&](auto segment, int i) {
        const bool is_padding = segment.kWidth % 2 != 0 && put_to_[item][i] < 0;
        const unsigned own = is_padding ? 0 : halves_[item][i];
        words[item][i] = __byte_perm(own, __shfl_xor_sync(kAllLanes, own, 1), 0x5410);
        halves_[item][i] = 0;  // or a thread without the item would keep it from step to step
      });
      EACH(item, Team::kItems)
      Operand::each([&](auto segment, int i) {
        const int place = put_to_[item][i];
        const bool starts_word = place % 4 == 0;  // which -1 does not
        mailbox_.put(step, place + Mailbox::place(0, segment.kPosition), words[item][i],
                     starts_word);
      });
    }
  }

  LMC_INLINE void send(int step) { mailbox_.send(step); }

  LMC_INLINE void receive(int step) {
    mailbox_.wait(step);
    if (!has_chunk(0)) return;
    Tile tiles[kTiles][kRowTiles];
    uint4 pieces[kWindow][kRowTiles];
    const auto fetch = [&](int turn) {
      if (turn >= kTurns || !has_chunk(turn)) return;
      const int ahead = Mailbox::place(0, turn * kCrewSize * 4 * kPerPiece<T>);
      EACH(j, kRowTiles) pieces[turn % kWindow][j] = mailbox_.fetch(step, fetch_from_[j] + ahead);
    };
    const auto has_arrived = [&](int turn) {
      bool is_complete = true;
      EACH(j, kRowTiles) is_complete &= Mailbox::is_complete(pieces[turn % kWindow][j]);
      return !Mailbox::kIsPolled || __all_sync(kAllLanes, is_complete);
    };

    EACH(turn, kWindow) fetch(turn);
    EACH(turn, kTurns) {
      if (!has_chunk(turn)) continue;
      for (int polls = 0; !has_arrived(turn) && team_.warp_keeps_waiting(++polls);) {
        EACH(ahead, kWindow) fetch(turn + ahead);
      }
      EACH(i, kTiles) {
        const Fragment weights = weights_[turn * kTiles + i];
        EACH(j, kRowTiles) tiles[i][j].add(weights, pieces[turn % kWindow][j], turn);
      }
      fetch(turn + kWindow);
    }
    store_partial_sums(tiles);
  }

  LMC_INLINE void settle(int step) {
    if constexpr (kSplit > 1) {
      EACH(turn, kPushTurns) {
        const unsigned push = turn * kThreads + threadIdx.x;
        if (push >= kSplit * kPiecesFromEach) continue;
        const unsigned owner = push / kPiecesFromEach, piece = push % kPiecesFromEach;
        const unsigned first = piece * kPerPiece<Sum>;
        const Sum* from = partial_sums_ + first / (2 * kColumns) * kPitch + owner * 2 * kColumns +
                          first % (2 * kColumns);
        split_sums_.push(step, owner, split_sums_.slot(step) + rank() * kPiecesFromEach + piece,
                         total_of_piece(from));
      }
      split_sums_.expect(step, kSplit * kPiecesFromEach);
      // Whole warps wait: one that split here would still be split at the next shuffle.
      if (threadIdx.x / 32 * 32 < kRows * Team::kUnits) split_sums_.wait(step, team_);
    }
  }

  LMC_INLINE Sum result(int step, int item, int segment) const {
    int place = result_from_[item - item % kRun][segment];
    int within_run = 0;
    Result::each([&](auto each, int i) {
      if (i != segment) return;
      place += kColumnStride * each.kPosition;
      within_run = each.kWidth == 1 ? 0 : item % kRun;
    });
    if constexpr (kSplit > 1) {
      return total<kSplit>(reinterpret_cast<const Sum*>(split_sums_.slot(step)) + place,
                           kPairs * 2 * kColumns);
    }
    return total<kBusyWarps>(partial_sums_ + place, kPairs * kPitch, within_run);
  }

 private:
  // The first warps have the most items, so they get the fewest turns.
  static LMC_INLINE unsigned from_last() { return kWarps - 1 - threadIdx.x / 32; }
  static LMC_INLINE int warp() { return from_last() % kCrewSize; }  // in its crew
  static LMC_INLINE int first_tile() { return kCrews == 1 ? 0 : from_last() / kCrewSize * kTiles; }
  static LMC_INLINE int g() { return threadIdx.x % 32 / 4; }
  static LMC_INLINE int q() { return threadIdx.x % 4; }
  LMC_INLINE int rank() const { return team_.block % unsigned(kSplit); }

  static LMC_INLINE bool has_chunk(int turn) {
    return (turn + 1) * kCrewSize <= kChunks || turn * kCrewSize + warp() < kChunks;
  }

  LMC_INLINE int piece_of(int turn) const {
    return (rank() * kChunks + turn * kCrewSize + warp()) * 4 + q();
  }

  // Each place is counted from its segment's start, so segments of one width share a register.
  LMC_INLINE void find_places(int item) {
    const int row = Team::local_row(item);
    Operand::each([&](auto segment, int i) {
      using S = decltype(segment);
      const int place = Mailbox::place(row, team_.template unit<S::kWidth, S::kShare>(item));
      const bool is_own = Team::has(item) && team_.template owns_unit<S::kWidth, S::kShare>(item);
      put_to_[item][i] = pinned(is_own ? place : -1);
    });
    Result::each([&](auto segment, int i) {
      const int unit = segment.kWidth == 1 ? 0 : min(Team::local_unit(item), segment.kShare - kRun);
      const int pair = row / 2 * (kSplit > 1 ? 2 * kColumns : kPitch);
      result_from_[item][i] = pinned(pair + kColumnStride * unit + row % 2 * kRowStride);
    });
  }

  // The two columns of the result that this lane has in a tile.
  LMC_INLINE Columns columns_of_tile(int tile) const {
    return columns_of_result<Result>(team_.block - rank(), 16 * tile + 2 * g());
  }

  LMC_INLINE void store_partial_sums(const Tile (&tiles)[kTiles][kRowTiles]) {
    EACH(j, kRowTiles) EACH(i, kTiles) {
      const Square<Sum> sums = tiles[i][j].totals();
      Sum* to = partial_sums_ + store_to_ + 4 * j * kPitch + 16 * kColumnStride * i;
      if (4 * j + 3 >= kPairs && 4 * j + q() >= kPairs) continue;
      if constexpr (kRun > 1) {
        EACH(row, 2) write_run(to + row * kRowStride, sums.sums[0][row], sums.sums[1][row]);
      } else {
        *reinterpret_cast<Square<Sum>*>(to) = sums;
      }
    }
  }

  static LMC_INLINE uint4 total_of_piece(const Sum* first) {
    Piece<Sum> sums = *reinterpret_cast<const Piece<Sum>*>(first);
    EACH(w, kBusyWarps - 1) {
      const Piece<Sum> part =
          *reinterpret_cast<const Piece<Sum>*>(first + (w + 1) * kPairs * kPitch);
      EACH(k, kPerPiece<Sum>) sums.elements[k] += part.elements[k];
    }
    return bit_cast<uint4>(sums);
  }

  // The items of a run make the same loads, which the compiler merges.
  template <int kCount>
  static LMC_INLINE Sum total(const Sum* sums, int stride, int within_run = 0) {
    if constexpr (kCount == 1) {
      return element_of<Sum>(read_run<kRun>(sums), within_run);
    } else {
      return total<kCount / 2>(sums, stride, within_run) +
             total<kCount - kCount / 2>(sums + kCount / 2 * stride, stride, within_run);
    }
  }

  Team& team_;
  Mailbox mailbox_;
  OwnWeights weights_;
  Sum* const partial_sums_;                    // for each warp
  SplitSums split_sums_;                       // from each block of the cluster
  int put_to_[Team::kItems][Operand::kCount];  // -1 for an item past the end
  unsigned halves_[Team::kItems][Operand::kCount] = {};
  int fetch_from_[kRowTiles];
  int store_to_;
  int result_from_[Team::kItems][Result::kCount];
};
