// The start of every generated CPU source. It includes no header, which keeps compiling quick.

#define LMC_INLINE inline __attribute__((always_inline))
#define LMC_UNROLL _Pragma("GCC unroll 16")

using i64 = long long;

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

template <class To, class From>
LMC_INLINE To bit_cast(From x) {
  return __builtin_bit_cast(To, x);
}

// g++ vectorises no loop that copies a whole struct, so these copy the number inside.
struct ShortFloat {
  unsigned short bits;

  ShortFloat() = default;
  LMC_INLINE ShortFloat(const ShortFloat& other) : bits(other.bits) {}
  LMC_INLINE void operator=(const ShortFloat& other) { bits = other.bits; }
};

struct bf16 : ShortFloat {
  bf16() = default;
  LMC_INLINE explicit bf16(float x) {
    const unsigned word = bit_cast<unsigned>(x);
    bits = x != x ? 0x7FFF : (word + 0x7FFF + (word >> 16 & 1)) >> 16;
  }
  LMC_INLINE operator float() const { return bit_cast<float>(unsigned(bits) << 16); }
};

// Neither conversion branches or needs F16C, so loops vectorise on every processor.
struct f16 : ShortFloat {
  f16() = default;
  LMC_INLINE explicit f16(float x) {
    const int word = bit_cast<int>(x);
    const int size = word & 0x7FFFFFFF;
    // The last place of 0.5 is 2^-24, so this sum rounds as a subnormal must.
    const int subnormal = bit_cast<int>(bit_cast<float>(size) + 0.5f) - bit_cast<int>(0.5f);
    const int normal = (size - kRebias + 0xFFF + (size >> 13 & 1)) >> 13;
    const int finite = size < bit_cast<int>(0x1p-14f) ? subnormal : normal;
    const int code = x != x ? 0x7FFF : finite < kInfinity ? finite : kInfinity;
    bits = (word >> 16 & 0x8000) | code;
  }
  LMC_INLINE operator float() const {
    const int code = bits & 0x7FFF;
    const int subnormal = bit_cast<int>(float(code) * 0x1p-24f);
    const int normal = (code << 13) + (code < kInfinity ? kRebias : 2 * kRebias);
    return bit_cast<float>(unsigned(bits & 0x8000) << 16 | (code < 0x400 ? subnormal : normal));
  }

  static constexpr int kInfinity = 0x7C00;
  static constexpr int kRebias = (127 - 15) << 23;
};

// g++ vectorises a `?:` on a comparison, but not one on a bool from memory.
LMC_INLINE bool load_bool(const bool& x) { return reinterpret_cast<const unsigned char&>(x) != 0; }

// Only a hint, so the address may lie outside any tensor.
LMC_INLINE void fetch(const void* address) { __builtin_prefetch(address, 0, 2); }

inline void report_fault(i64* fault, int code, i64 value) {
  if (__sync_bool_compare_and_swap(fault, 0, code)) fault[1] = value;
}

// a * b + c. The compiler itself contracts nothing, so this rounds alike in every loop.
LMC_INLINE float fma_(float a, float b, float c) {
#ifdef __FMA__
  return __builtin_fmaf(a, b, c);
#else
  return a * b + c;
#endif
}

// c0 + c1 x + c2 x^2 + ... The ops' polynomials are fitted for the least relative error, and
// docs/cpu.md states what remains.
LMC_INLINE float polynomial(float, float c0) { return c0; }
template <class... Rest>
LMC_INLINE float polynomial(float x, float c0, Rest... rest) {
  return fma_(polynomial(x, rest...), x, c0);
}

// sin(x + pi * half_turns), for 0 or 0.5 of them and any x.
//
// x / pi is summed from pieces of 1 / pi. The first two have 28 bits, so that their products with a
// float are exact. A large x is a multiple of a large power of 2, so its products with the leading
// bits of 1 / pi are whole turns, and the pieces start after those bits.
LMC_INLINE float shifted_sine(float x, double half_turns) {
  const double wide = x;
  const double size = __builtin_fabs(wide);
  const auto times = [=](double to_2p52, double to_2p80, double to_2p108, double beyond) {
    const double lower = size < 0x1p52 ? to_2p52 : to_2p80;
    const double upper = size < 0x1p108 ? to_2p108 : beyond;
    return wide * (size < 0x1p80 ? lower : upper);
  };
  const double first = times(0x1.45f306cp-2, 0x1.c9c8828p-30, 0x1.29fc274p-57, 0x1.7d1f534p-85);
  const double second = times(0x1.c9c8828p-30, 0x1.29fc274p-57, 0x1.7d1f534p-85, 0x1.bb81b6cp-114);
  const double rest = times(0x1.29fc2757d1f53p-57, 0x1.7d1f534ddc0dbp-85, 0x1.bb81b6c52b328p-114,
                            0x1.4acc9e21c821p-144);

  // Adding these rounds to a whole number, whose parity is then the last bit, or to an even one.
  constexpr double kToWhole = 0x1.8p52, kToEven = 0x1.8p53;
  const double within_a_turn = first - ((first + kToEven) - kToEven);
  const double nearest = (within_a_turn + second + rest + half_turns) + kToWhole;
  const double t = within_a_turn - (nearest - kToWhole - half_turns) + second + rest;

  const double z = t * t;
  const double tail = 2.55006969681 + z * (-0.598241901408 + z * 0.077559866478);
  const double sine = t * (3.14159263689 + z * (-5.16770968363 + z * tail));
  using u64 = unsigned long long;
  return float(bit_cast<double>(bit_cast<u64>(sine) ^ bit_cast<u64>(nearest) << 63));
}

// The compiler's time grows with the square of a function's length. So a kernel that uses very many
// of the long functions calls these copies, which g++ also makes for whole vectors.
#define LMC_OUTLINE(name)                                                                        \
  _Pragma("omp declare simd notinbranch")                                                        \
  [[gnu::noinline, gnu::const]] static float name(float x) { return ::name(x); }                 \
  LMC_INLINE double name(double x) { return ::name(x); }

// Reads an array of one AVX-512 vector as a whole. If its halves were read apart, g++ would keep it
// in memory all through the loop that sums into it.
template <class T, int kCount>
LMC_INLINE void copy_through_register(const T (&from)[kCount], T (&to)[kCount]) {
  typedef T Vector __attribute__((vector_size(sizeof from)));
  Vector whole;
  __builtin_memcpy(&whole, from, sizeof from);
  asm("" : "+v"(whole));
  __builtin_memcpy(to, &whole, sizeof to);
}

// Folds the upper half of the lanes onto the lower, until one is left. `fold` takes vectors too.
template <class T, int kCount, class Fold>
LMC_INLINE T fold_lanes(const T (&lanes)[kCount], Fold fold) {
  if constexpr (kCount == 1) {
    return lanes[0];
  } else {
    constexpr int kHalf = kCount / 2;
    T folded[kHalf];
    if constexpr (sizeof(T) >= 4 && sizeof folded >= 16) {
      constexpr int kBytes = sizeof folded >= kVectorBytes ? kVectorBytes : sizeof folded;
      typedef T Vector __attribute__((vector_size(kBytes)));
      const T* source = lanes;
      T copy[kCount];
      if constexpr (sizeof lanes == 64 && kVectorBytes == 64) {
        copy_through_register(lanes, copy);
        source = copy;
      }
      LMC_UNROLL for (int l = 0; l < kHalf; l += kBytes / sizeof(T)) {
        Vector low, high;
        __builtin_memcpy(&low, source + l, kBytes);
        __builtin_memcpy(&high, source + kHalf + l, kBytes);
        low = fold(low, high);
        __builtin_memcpy(folded + l, &low, kBytes);
      }
    } else {
      LMC_UNROLL for (int l = 0; l < kHalf; ++l) folded[l] = T(fold(lanes[l], lanes[kHalf + l]));
    }
    return fold_lanes(folded, fold);
  }
}

template <class Index>
LMC_INLINE float random_uniform(i64 seed, i64 counter, unsigned stream, Index index);

// The random numbers at `count` positions from `first` on, drawn in whole vectors of blocks.
template <class Index, int kMostCount>
class RandomStrip {
 public:
  RandomStrip(Index count, i64 seed, i64 counter, unsigned stream, Index first) : skip_(first & 3) {
    const Index blocks = (skip_ + count + 31) / 32 * 8;
#pragma omp simd
    for (Index i = 0; i < blocks; ++i) {
      const Index start = ((first >> 2) + i) * 4;
      LMC_UNROLL for (int word = 0; word < 4; ++word) {
        numbers_[4 * i + word] = random_uniform(seed, counter, stream, Index(start | word));
      }
    }
  }

  LMC_INLINE float operator[](Index l) const { return numbers_[skip_ + l]; }

 private:
  const Index skip_;
  float numbers_[3 + kMostCount + 31];
};
