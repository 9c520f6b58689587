// A mailbox brings one matrix, a few rows of the batch, from the blocks that own its columns to
// every block of the team. Rows are cut into 16-byte pieces, and four pieces make a chunk. A slot
// is [chunk][row][piece], so that a warp, which takes a chunk of eight rows, reads one run of it.
//
// In each step: put, a block barrier, send, wait, then fetch until is_complete.
//
// `Layout` has the element type T, kPieces, and the Operand's segments, each at the start of a
// chunk. Places are in bytes from the start of a slot.

template <class T>
constexpr int kPerPiece = 16 / sizeof(T);

template <class T>
using Piece = Pack<T, kPerPiece<T>>;

template <class T>
using Pair = Pack<T, 2>;

// A piece with every bit set in its first `count` elements.
template <class T>
LMC_INLINE uint4 leading_ones(int count) {
  unsigned words[4];
  EACH(i, 4) {
    const int bytes = count * int(sizeof(T)) - 4 * i;
    words[i] = bytes >= 4 ? 0xFFFFFFFF : bytes > 0 ? 0xFFFF : 0;
  }
  return {words[0], words[1], words[2], words[3]};
}

// The operand's columns that a piece holds. The rest of the piece is zero.
struct Columns {
  int first = 0;
  int count = 0;
};

template <class Layout>
LMC_INLINE Columns columns_of_piece(int piece) {
  constexpr int kCount = kPerPiece<typename Layout::T>;
  Columns columns;
  Layout::Operand::each([&](auto segment, int) {
    const int offset = piece * kCount - segment.kPosition;
    if (offset >= 0 && offset < segment.kWidth) {
      columns = {segment.kColumn + offset, min(kCount, segment.kWidth - offset)};
    }
  });
  return columns;
}

template <class T, int kRows>
LMC_INLINE int place_in_slot(unsigned row, unsigned position) {
  const unsigned byte = position * sizeof(T);
  return (byte / 64 * kRows + row) * 64 + byte % 64;
}

template <class T>
LMC_INLINE T* at(void* base, int bytes) {
  return reinterpret_cast<T*>(static_cast<char*>(base) + bytes);
}

// Each block has a copy in shared memory. In a cluster it pushes its own pieces into the others'.
template <class Team, class Layout>
class SharedMailbox {
  using T = typename Layout::T;
  static constexpr bool kHasPeers = Team::kLink == Link::kCluster;
  static constexpr int kRows = Team::kRows;
  static constexpr int kSlotSize = Layout::kPieces * kRows;
  // A thread takes one of the block's own pieces in each turn, to every kSharers-th peer.
  static constexpr int kOwn = kHasPeers ? Layout::Operand::kShares / kPerPiece<T> * kRows : 1;
  static constexpr int kTurns = (kOwn + kThreads - 1) / kThreads;
  static constexpr int kSharers = kOwn < kThreads ? kThreads / kOwn : 1;

 public:
  static constexpr bool kIsPolled = false;
  static constexpr int kPerWord = 1;
  static constexpr int kSharedSize = kHasPeers ? Inbox<kSlotSize>::kSharedSize : kSlotSize;

  LMC_INLINE SharedMailbox(Team& team, uint4* shared, uint4* /*global*/)
      : team_(team), inbox_(shared) {
    if constexpr (kHasPeers) plan_pushes();
  }

  static LMC_INLINE int place(int row, int position) {
    return place_in_slot<T, kRows>(row, position);
  }

  LMC_INLINE void open() {
    for (int i = threadIdx.x; i < (kHasPeers ? 2 : 1) * kSlotSize; i += kThreads) slot(0)[i] = {};
    if constexpr (kHasPeers) inbox_.open();
  }

  template <class Word>
  LMC_INLINE void put(int step, int place, Word word, bool is_own) {
    if (is_own) *at<Word>(slot(step), place) = word;
  }

  LMC_INLINE void send(int step) {
    if constexpr (kHasPeers) {
      EACH(turn, kTurns) {
        if (own_[turn] < 0) continue;
        const uint4* own = at<uint4>(slot(step), own_[turn]);
        const uint4 piece = *own;
        EACH(i, (Team::kBlocks - 2) / kSharers + 1) {
          const int nth = first_peer_ + i * kSharers;
          if (nth < Team::kBlocks - 1) inbox_.push(step, nth + (nth >= team_.block), own, piece);
        }
      }
      inbox_.expect(step, incoming_);
    }
  }

  // For all threads. One warp polls, which is quicker than all, and the last has least else to do.
  LMC_INLINE void wait(int step) {
    if constexpr (kHasPeers) {
      if (threadIdx.x >= kThreads - 32) inbox_.wait(step, team_);
      __syncthreads();
    }
  }

  LMC_INLINE uint4 fetch(int step, int place) const { return *at<uint4>(slot(step), place); }
  static LMC_INLINE bool is_complete(uint4 /*piece*/) { return true; }

 private:
  LMC_INLINE uint4* slot(int step) const { return inbox_.slot(kHasPeers ? step : 0); }

  LMC_INLINE void plan_pushes() {
    int incoming = 0;
    int earlier = 0;
    EACH(turn, kTurns) own_[turn] = -1;
    Layout::Operand::each([&](auto segment, int) {
      constexpr int kAll = (decltype(segment)::kWidth + kPerPiece<T> - 1) / kPerPiece<T>;
      constexpr int kShare = decltype(segment)::kShare / kPerPiece<T>;
      const int first = team_.block * kShare;
      incoming += (kAll - max(0, min(kShare, kAll - first))) * kRows;
      EACH(turn, kTurns) {
        const int index =
            turn * kThreads + (kSharers > 1 ? threadIdx.x % kOwn : threadIdx.x) - earlier;
        const int piece = first + index % kShare;
        if (index < 0 || index >= kShare * kRows || piece >= kAll || threadIdx.x / kOwn >= kSharers)
          continue;
        own_[turn] = place(index / kShare, segment.kPosition + piece * kPerPiece<T>);
      }
      earlier += kShare * kRows;
    });
    EACH(turn, kTurns) own_[turn] = pinned(own_[turn]);
    first_peer_ = pinned(threadIdx.x / kOwn);
    incoming_ = pinned(incoming);
  }

  Team& team_;
  Inbox<kSlotSize> inbox_;
  int own_[kTurns];  // a place, or -1
  int first_peer_;
  int incoming_;
};

// One copy in global memory, with a slot for each step of a lap. Slots start out full of a NaN that
// no block ever puts, and readers poll the data itself: one trip to L2 less than a barrier takes.
//
// PTX defines a race only between accesses of one size, and loads a vector's elements separately.
// So both sides move words, of which each is marked by itself. A word holds two elements of 16
// bits.
template <class Team, class Layout>
class GlobalMailbox {
  using T = typename Layout::T;
  static constexpr int kRows = (Team::kRows + 1) / 2 * 2;  // A chunk is then whole cache lines.
  static constexpr int kSlotSize = Layout::kPieces * kRows;

 public:
  static constexpr bool kIsPolled = true;
  static constexpr int kPerWord = sizeof(T) == 2 ? 2 : 1;
  static constexpr int kSharedSize = 0;

  LMC_INLINE GlobalMailbox(Team& team, uint4* /*shared*/, uint4* global)
      : team_(team), slots_(global + i64(team.number) * Team::kLap * kSlotSize) {}

  static LMC_INLINE int place(int row, int position) {
    return place_in_slot<T, kRows>(row, position);
  }

  // A thread keeps to one place, in some of the slots.
  LMC_INLINE void open() {
    constexpr unsigned kAll = Team::kBlocks * kThreads;
    constexpr unsigned kSharers = kAll > kSlotSize ? kAll / kSlotSize : 1;
    for (unsigned i = team_.block * kThreads + threadIdx.x; i < kSharers * kSlotSize; i += kAll) {
      const unsigned place = i % kSlotSize;
      const int count = columns_of_piece<Layout>(place / (4 * kRows) * 4 + place % 4).count;
      const uint4 empty = leading_ones<T>((count + kPerWord - 1) / kPerWord * kPerWord);
      for (unsigned step = i / kSlotSize; step < Team::kLap; step += kSharers)
        slots_[step * kSlotSize + place] = empty;
    }
  }

  // One word. The minimum turns the NaN that marks an empty place into another NaN. Under a branch,
  // the address would be worked out only once the word is there.
  template <class Word>
  LMC_INLINE void put(int step, int place, Word word, bool is_own) {
    Word* to = at<Word>(slot(step), place);
    if constexpr (sizeof(Word) == 4) {
      const unsigned bits = min(bit_cast<unsigned>(word), ~1u);
      asm volatile(
          "{ .reg .pred p; setp.ne.b32 p, %2, 0; @p st.relaxed.gpu.global.b32 [%0], %1; }" ::"l"(
              to),
          "r"(bits), "r"(int(is_own)));
    } else {
      const auto bits = min(bit_cast<unsigned long long>(word), 0xFFFFFFFEFFFFFFFFull);
      asm volatile(
          "{ .reg .pred p; setp.ne.b32 p, %2, 0; @p st.relaxed.gpu.global.b64 [%0], %1; }" ::"l"(
              to),
          "l"(bits), "r"(int(is_own)));
    }
  }

  LMC_INLINE void send(int /*step*/) {}
  LMC_INLINE void wait(int /*step*/) {}

  LMC_INLINE uint4 fetch(int step, int place) const {
    const uint4* from = at<uint4>(slot(step), place);
    if constexpr (sizeof(T) == 8) {
      ulonglong2 got;
      asm volatile("ld.relaxed.gpu.global.v2.b64 {%0, %1}, [%2];"
                   : "=l"(got.x), "=l"(got.y)
                   : "l"(from));
      return bit_cast<uint4>(got);
    } else {
      uint4 got;
      asm volatile("ld.relaxed.gpu.global.v4.b32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(got.x), "=r"(got.y), "=r"(got.z), "=r"(got.w)
                   : "l"(from));
      return got;
    }
  }

  static LMC_INLINE bool is_complete(uint4 piece) {
    const unsigned most = max(piece.y, piece.w);
    return (sizeof(T) == 8 ? most : max(most, max(piece.x, piece.z))) != 0xFFFFFFFF;
  }

 private:
  LMC_INLINE uint4* slot(unsigned step) const {
    return slots_ + (Team::kHasLaps ? step % Team::kLap : step) * kSlotSize;
  }

  Team& team_;
  uint4* const slots_;
};
