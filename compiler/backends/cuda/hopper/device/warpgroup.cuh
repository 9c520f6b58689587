// What kernels need for wgmma, the product of Hopper that four warps make together from shared
// memory.
//
// An operand lies there in slabs of 64 terms, one line for each of its rows. Eight lines are an
// atom, in which pieces of 16 bytes are swizzled.

constexpr int kWarpgroupThreads = 128;
constexpr int kWarpgroupRows = 64;
constexpr int kInstructionTerms = 16;
constexpr int kSlabTerms = 64;
constexpr int kLineBytes = kSlabTerms * sizeof(bf16);
constexpr int kAtomBytes = 8 * kLineBytes;

constexpr int parts_of(int whole, int part) { return (whole + part - 1) / part; }

// Through a shuffle, so that the assembler knows that it is the same for a whole warp.
LMC_INLINE int warpgroup() { return __shfl_sync(kAllLanes, threadIdx.x / kWarpgroupThreads, 0); }

// A thread has the sums of two rows, and of two of every eight columns.
LMC_INLINE int row_of_sums(int half) {
  return threadIdx.x % kWarpgroupThreads / 32 * 16 + half * 8 + threadIdx.x % 32 / 4;
}
constexpr int sum_index(int half, int place) { return place / 2 * 4 + half * 2 + place % 2; }

LMC_INLINE unsigned first_atom() {
  extern __shared__ uint4 panels[];
  return (unsigned(__cvta_generic_to_shared(panels)) + kAtomBytes - 1) / kAtomBytes * kAtomBytes;
}

// Of the lines from `address` on, at an instruction's terms within their slab.
LMC_INLINE unsigned long long descriptor(unsigned address, int instruction) {
  constexpr unsigned long long kLayout = 1ull << 62 | (kAtomBytes / 16ull) << 32 | 1ull << 16;
  return (kLayout | address % (1 << 18) / 16) + 2 * instruction;
}

// Starts to fill a slab with the terms from `first` on, or zeros past kK. Of kCopiers threads, each
// takes a piece of every (kCopiers / 8)-th line, and `line_start(i)` points to its i-th.
template <int kLines, int kK, int kCopiers, class LineStart>
LMC_INLINE void copy_slab(unsigned slab, int first, LineStart line_start) {
  constexpr int kLinesAtOnce = kCopiers / 8;
  const int line = threadIdx.x % kCopiers / 8;
  const int piece = threadIdx.x % 8;
  const int term = first + piece * 8;
  const bool exists = kK % kSlabTerms == 0 || term < kK;
  const unsigned to = slab + line * kLineBytes + (piece ^ line % 8) * 16;
  EACH(i, parts_of(kLines, kLinesAtOnce)) {
    if (kLines % kLinesAtOnce != 0 && i * kLinesAtOnce + line >= kLines) break;
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"(to + i * kLinesAtOnce * kLineBytes),
                   "l"(line_start(i) + (exists ? term : 0)), "r"(exists ? 16 : 0)
                 : "memory");
  }
}

// Unlike __syncthreads, the warpgroups may come to it at different places in the code.
LMC_INLINE void await_block() { asm volatile("barrier.sync 0;" ::: "memory"); }

LMC_INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of the block's copies but the last kLeft commits.
template <int kLeft>
LMC_INLINE void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kLeft) : "memory");
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  await_block();
}

// Starts the products of a slab's first kTerms. `instruction` is the wgmma for that many sums.
template <int kTerms, int kSums, class Instruction>
LMC_INLINE void multiply_slabs(float (&sums)[kSums], unsigned rows, unsigned columns, bool adds,
                               Instruction instruction) {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  EACH(i, parts_of(kTerms < kSlabTerms ? kTerms : kSlabTerms, kInstructionTerms)) {
    instruction(sums, descriptor(rows, i), descriptor(columns, i), adds || i > 0);
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int kSums>
LMC_INLINE void await_sums(float (&sums)[kSums]) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  EACH(i, kSums) asm volatile("" : "+f"(sums[i])::"memory");
}

// kLines rows of an operand, with all their terms.
template <int kLines, int kK>
struct Panel {
  static constexpr int kSlabs = parts_of(kK, kSlabTerms);
  static constexpr int kBytes = kSlabs * kLines * kLineBytes;

  LMC_INLINE unsigned at(int slab, int line = 0) const {
    return start + (slab * kLines + line) * kLineBytes;
  }

  // Each slab is a commit. `line_start(line)` points to a line's terms.
  template <int kCopiers, class LineStart>
  LMC_INLINE void copy(LineStart line_start) const {
    EACH(slab, kSlabs) {
      copy_slab<kLines, kK, kCopiers>(at(slab), slab * kSlabTerms, [&](int i) {
        return line_start(i * (kCopiers / 8) + int(threadIdx.x % kCopiers / 8));
      });
      commit_copies();
    }
  }

  unsigned start;
};
