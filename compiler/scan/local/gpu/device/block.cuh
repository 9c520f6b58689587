// What the kernel of a local scan is built from.

// For the block's first kCount threads. Barrier 0 is left to all of them.
template <int kCount, int kBarrier>
LMC_INLINE void meet() {
  if constexpr (kCount == 32) {
    __syncwarp();
  } else {
    __barrier_sync_count(kBarrier, kCount);
  }
}
