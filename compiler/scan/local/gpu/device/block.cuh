// What the kernel of a local scan is built from.

template <int kBytes>
struct RawOf {
  using Type = unsigned char;
};
template <>
struct RawOf<2> {
  using Type = unsigned short;
};
template <>
struct RawOf<4> {
  using Type = unsigned;
};
template <>
struct RawOf<8> {
  using Type = uint2;
};
template <>
struct RawOf<16> {
  using Type = uint4;
};

// Neighbouring elements as plain words. A thread that unpacked them would wait for their load.
template <class T, int kCount>
using Run = typename RawOf<sizeof(T) * kCount>::Type;

template <class T, int kCount>
struct Elements {
  T each[kCount];
};

template <int kCount, class T>
LMC_INLINE Run<T, kCount> read_run(const T* from) {
  return *reinterpret_cast<const Run<T, kCount>*>(from);
}

template <class T, class Raw>
LMC_INLINE T element_of(Raw run, int place) {
  return bit_cast<Elements<T, sizeof(Raw) / sizeof(T)>>(run).each[place];
}

template <class T, class... Values>
LMC_INLINE void write_run(T* to, Values... values) {
  constexpr int kCount = sizeof...(Values);
  *reinterpret_cast<Run<T, kCount>*>(to) =
      bit_cast<Run<T, kCount>>(Elements<T, kCount>{{T(values)...}});
}

// For the block's first kCount threads. Barrier 0 is left to all of them.
template <int kCount, int kBarrier>
LMC_INLINE void meet() {
  if constexpr (kCount == 32) {
    __syncwarp();
  } else {
    __barrier_sync_count(kBarrier, kCount);
  }
}
