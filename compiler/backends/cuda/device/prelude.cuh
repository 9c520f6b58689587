// The start of every generated CUDA source. It includes no header: NVRTC has none of its own.

#define LMC_INLINE __device__ __forceinline__
#define LMC_UNROLL _Pragma("unroll")

// A loop that must unroll, so that the arrays it indexes stay in registers.
#define EACH(i, count) LMC_UNROLL for (int i = 0; i < (count); ++i)

using i64 = long long;

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / 32;
constexpr unsigned kAllLanes = 0xFFFFFFFF;

template <class To, class From>
LMC_INLINE To bit_cast(From x) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  memcpy(&result, &x, sizeof x);
  return result;
}

struct bf16 {
  unsigned short bits;

  bf16() = default;
  LMC_INLINE explicit bf16(float x) {
#if __CUDA_ARCH__ >= 800
    unsigned pair;  // The instruction for a single value has a fraction of this one's rate.
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(0.f), "f"(x));
    bits = pair;
#else
    const unsigned word = __float_as_uint(x);
    bits = x != x ? 0x7FFF : (word + 0x7FFF + (word >> 16 & 1)) >> 16;
#endif
  }
  LMC_INLINE operator float() const { return __uint_as_float(unsigned(bits) << 16); }
};

struct f16 {
  unsigned short bits;

  f16() = default;
  LMC_INLINE explicit f16(float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
  LMC_INLINE operator float() const {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
  }
};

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
struct alignas(sizeof(T) * kCount) Pack {
  T elements[kCount];
};

template <int kCount, class T>
LMC_INLINE Run<T, kCount> read_run(const T* from) {
  return *reinterpret_cast<const Run<T, kCount>*>(from);
}

template <class T, class Raw>
LMC_INLINE T element_of(Raw run, int place) {
  return bit_cast<Pack<T, sizeof(Raw) / sizeof(T)>>(run).elements[place];
}

template <class T, class... Values>
LMC_INLINE void write_run(T* to, Values... values) {
  constexpr int kCount = sizeof...(Values);
  *reinterpret_cast<Run<T, kCount>*>(to) =
      bit_cast<Run<T, kCount>>(Pack<T, kCount>{{T(values)...}});
}

template <class A, class B>
constexpr bool kIsSame = false;
template <class T>
constexpr bool kIsSame<T, T> = true;

LMC_INLINE void report_fault(i64* fault, int code, i64 value) {
  if (atomicCAS(reinterpret_cast<unsigned long long*>(fault), 0, code) == 0) fault[1] = value;
}

// A kernel may be launched while the commands before it still run. It then waits for them here,
// before it touches what they use.
LMC_INLINE void await_earlier_commands() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Hides that a pointer is a kernel's parameter. Loads through one that is never written would count
// as loads of a constant, which the assembler may move above the wait.
template <class T>
LMC_INLINE T* argument(void* pointer) {
  unsigned long long address = __cvta_generic_to_global(pointer);
  asm("" : "+l"(address));
  return static_cast<T*>(__cvta_global_to_generic(address));
}

LMC_INLINE void let_next_command_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Brings a line into the L2 cache, without waiting for it.
LMC_INLINE void warm_up(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// Folds each run of kLanes lanes of a warp. Every lane of the run gets the same bits.
template <int kLanes, class T, class Fold>
LMC_INLINE T fold_lanes(T x, Fold fold) {
  LMC_UNROLL
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    x = fold(x, T(__shfl_xor_sync(kAllLanes, +x, distance)));
  }
  return x;
}
