// The address of that place of shared memory in the cluster's block `rank`.
LMC_INLINE unsigned in_block(int rank, const void* place) {
  unsigned remote;
  asm("mapa.shared::cluster.u32 %0, %1, %2;"
      : "=r"(remote)
      : "r"(unsigned(__cvta_generic_to_shared(place))), "r"(rank));
  return remote;
}

// As one instruction, where the compiler would make one for each number.
template <int kCount>
LMC_INLINE Pack<float, kCount> read_remote(unsigned address) {
  Pack<float, kCount> run;
  float* to = run.elements;
  if constexpr (kCount == 1) {
    asm volatile("ld.shared::cluster.f32 %0, [%1];" : "=f"(to[0]) : "r"(address));
  } else if constexpr (kCount == 2) {
    asm volatile("ld.shared::cluster.v2.f32 {%0, %1}, [%2];"
                 : "=f"(to[0]), "=f"(to[1])
                 : "r"(address));
  } else {
    asm volatile("ld.shared::cluster.v4.f32 {%0, %1, %2, %3}, [%4];"
                 : "=f"(to[0]), "=f"(to[1]), "=f"(to[2]), "=f"(to[3])
                 : "r"(address));
  }
  return run;
}

// Shared memory that the other blocks of a cluster push 16-byte pieces into. A hardware barrier
// counts the bytes as they land. Two slots, taken in turn, are enough: no block sends step t + 2
// before it has heard step t + 1 from all the others.
template <int kSlotSize>
class Inbox {
 public:
  static constexpr int kSharedSize = 2 * kSlotSize + 1;  // in pieces, with the barriers

  LMC_INLINE explicit Inbox(uint4* shared) : slots_(shared) {}

  // A barrier of the whole team must follow.
  LMC_INLINE void open() {
    if (threadIdx.x < 2) {
      asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(barrier(threadIdx.x)) : "memory");
    }
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }

  LMC_INLINE uint4* slot(unsigned step) const { return slots_ + step % 2 * kSlotSize; }

  // Writes to `to`, a place in this step's slot, as it lies in the cluster's block `rank`.
  LMC_INLINE void push(int step, int rank, const uint4* to, uint4 piece) const {
    asm volatile(
        "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, [%5];"
        :
        : "r"(in_block(rank, to)), "r"(piece.x), "r"(piece.y), "r"(piece.z), "r"(piece.w),
          "r"(in_block(rank, barrier_at(step))));
  }

  LMC_INLINE void expect(int step, int pieces) const {
    if (threadIdx.x != kThreads - 1) return;
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                 :
                 : "r"(barrier(step)), "r"(pieces * 16)
                 : "memory");
  }

  // The pieces come from other blocks, so the wait acquires at the scope of the cluster.
  template <class Team>
  LMC_INLINE void wait(unsigned step, Team& team) const {
    int polls = 0;
    unsigned has_landed;
    do {
      asm volatile(
          "{ .reg .pred p; mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [%1], %2;"
          " selp.u32 %0, 1, 0, p; }"
          : "=r"(has_landed)
          : "r"(barrier(step)), "r"(step / 2 % 2)
          : "memory");
    } while (!has_landed && team.keeps_waiting(polls += kPollsPerSleep));
  }

 private:
  // A try that fails has slept for about 4 us.
  static constexpr int kPollsPerSleep = 8;

  LMC_INLINE const i64* barrier_at(unsigned step) const {
    return reinterpret_cast<const i64*>(slots_ + 2 * kSlotSize) + step % 2;
  }
  LMC_INLINE unsigned barrier(unsigned step) const {
    return __cvta_generic_to_shared(barrier_at(step));
  }

  uint4* const slots_;
};
