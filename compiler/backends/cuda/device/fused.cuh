// What fused kernels are built from.

// Packs of 4 to 16 bytes can be marked as the first to leave the cache.
template <bool kIsStreamed, class P>
LMC_INLINE P read(const P* from) {
  if constexpr (kIsStreamed && sizeof(P) >= 4) {
    return bit_cast<P>(__ldcs(reinterpret_cast<const typename RawOf<sizeof(P)>::Type*>(from)));
  }
  return *from;
}

template <bool kIsStreamed, class P>
LMC_INLINE void write(P* to, P pack) {
  if constexpr (kIsStreamed && sizeof(P) >= 4) {
    using Type = typename RawOf<sizeof(P)>::Type;
    __stcs(reinterpret_cast<Type*>(to), bit_cast<Type>(pack));
  } else {
    *to = pack;
  }
}

// Consecutive elements, moved kAligned at a time.
template <int kAligned, bool kIsStreamed, class T, int kCount>
LMC_INLINE void load(T (&values)[kCount], const T* from) {
  EACH(i, kCount / kAligned) {
    const auto pack = read<kIsStreamed>(reinterpret_cast<const Pack<T, kAligned>*>(from) + i);
    EACH(j, kAligned) values[i * kAligned + j] = pack.elements[j];
  }
}

template <int kAligned, bool kIsStreamed, class T, int kCount>
LMC_INLINE void store(T* to, const T (&values)[kCount]) {
  EACH(i, kCount / kAligned) {
    Pack<T, kAligned> pack;
    EACH(j, kAligned) pack.elements[j] = values[i * kAligned + j];
    write<kIsStreamed>(reinterpret_cast<Pack<T, kAligned>*>(to) + i, pack);
  }
}

LMC_INLINE void* block_scratch() {
  __shared__ double words[kThreads];
  return words;
}

// Folds kCount values that lie kStride apart in the block's scratch, from `first` on.
template <int kCount, int kStride, class T, class Fold>
LMC_INLINE T fold_shared(T x, int position, int first, Fold fold) {
  T* scratch = static_cast<T*>(block_scratch());
  if (position >= 0) scratch[position] = x;
  __syncthreads();
  x = scratch[first];
  _Pragma("unroll 8") for (int i = 1; i < kCount; ++i) x = fold(x, scratch[first + i * kStride]);
  __syncthreads();
  return x;
}

// Folds across the kLanes neighbouring threads that share a row. All get the result.
template <int kLanes, class T, class Fold>
LMC_INLINE T fold_row(T x, Fold fold) {
  if constexpr (kLanes <= 32) {
    return fold_lanes<kLanes>(x, fold);
  } else {
    const int position = threadIdx.x % 32 == 0 ? int(threadIdx.x / 32) : -1;
    const int first = threadIdx.x / kLanes * (kLanes / 32);
    return fold_shared<kLanes / 32, 1>(fold_lanes<32>(x, fold), position, first, fold);
  }
}

// Folds across the kLanes threads that share a column, which are spread evenly over the block.
template <int kLanes, class T, class Fold>
LMC_INLINE T fold_column(T x, Fold fold) {
  if constexpr (kLanes == 1) return x;
  constexpr int kColumns = kThreads / kLanes;
  return fold_shared<kLanes, kColumns>(x, threadIdx.x, threadIdx.x % kColumns, fold);
}

// One block for each update and each kThreads * kPerThread columns. The first update of a row adds
// all of that row's updates, in order, so no atomics are needed and every run gives the same bits.
template <int kPerThread, class Index, class T, class Row, class Value>
LMC_INLINE void scatter_add(Index block, Index updates, Index columns, T* table, Row row_of,
                            Value value_of) {
  const Index own = block % updates;
  const Index first_column = block / updates * (kThreads * kPerThread) + threadIdx.x;
  const Index row = row_of(own);
  bool is_repeat = false;    // of an earlier update
  bool is_repeated = false;  // by a later one
  _Pragma("unroll 4") for (Index update = threadIdx.x; update < updates; update += kThreads) {
    const bool is_match = row_of(update) == row;
    is_repeat |= is_match && update < own;
    is_repeated |= is_match && update > own;
  }
  if (__syncthreads_or(is_repeat)) return;

  Index column[kPerThread];
  T sum[kPerThread];
  EACH(i, kPerThread) {
    column[i] = min_(first_column + i * kThreads, columns - 1);
    sum[i] = T(modular(table[i64(row) * columns + column[i]]) + value_of(own, column[i]));
  }
  const Index end = __syncthreads_or(is_repeated) ? updates : 0;
  int* counts = static_cast<int*>(block_scratch());
  int* matches = counts + kWarps;
  for (Index start = own + 1; start < end; start += kThreads) {
    const Index update = start + threadIdx.x;
    const bool is_match = update < updates && row_of(update) == row;
    const unsigned in_warp = __ballot_sync(kAllLanes, is_match);
    if (threadIdx.x % 32 == 0) counts[threadIdx.x / 32] = __popc(in_warp);
    const int count = __syncthreads_count(is_match);
    if (is_match) {
      int rank = __popc(in_warp & ((1u << threadIdx.x % 32) - 1));
      for (int warp = 0; warp < threadIdx.x / 32; ++warp) rank += counts[warp];
      matches[rank] = threadIdx.x;
    }
    __syncthreads();
    _Pragma("unroll 2") for (int match = 0; match < count; ++match) {
      EACH(i, kPerThread) sum[i] = T(modular(sum[i]) + value_of(start + matches[match], column[i]));
    }
  }
  EACH(i, kPerThread) {
    if (first_column + i * kThreads < columns) table[i64(row) * columns + column[i]] = sum[i];
  }
}
