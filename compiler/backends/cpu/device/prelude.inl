// The start of every generated CPU source. It includes no header, which keeps compiling quick,
// and its f32 functions but pow_ are free of branches and calls, so that loops over them vectorise.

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

struct bf16 {
  unsigned short bits;

  bf16() = default;
  LMC_INLINE explicit bf16(float x) {
    const unsigned word = bit_cast<unsigned>(x);
    bits = x != x ? 0x7FFF : (word + 0x7FFF + (word >> 16 & 1)) >> 16;
  }
  LMC_INLINE operator float() const { return bit_cast<float>(unsigned(bits) << 16); }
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

// c0 + c1 x + c2 x^2 + ...
LMC_INLINE float polynomial(float, float c0) { return c0; }
template <class... Rest>
LMC_INLINE float polynomial(float x, float c0, Rest... rest) {
  return fma_(polynomial(x, rest...), x, c0);
}

// e^x = 2^(n-1) 2e^r with |r| <= ln(2) / 2, since 2^n itself may not be a float. The polynomials in
// this file are fitted for the least relative error, and docs/cpu.md states what remains.
LMC_INLINE float exp_(float x) {
  // Adding this leaves the exponent of 2^(n-1) in the low bits. The least x gives that of zero.
  constexpr float kRound = 0x1.8p23f + 126;
  x = x < -87.5f ? -87.5f : x;
  x = x > 89.0f ? 89.0f : x;
  const float shifted = fma_(x, 1.44269504f, kRound);
  const float n = shifted - kRound;
  const float r = fma_(n, 2.12194440e-4f, fma_(n, -0.693359375f, x));
  return polynomial(r, 2.0f, 2.0f, 0.999999881f, 0.333330423f, 0.083336778f, 0.0167374723f,
                    0.00276291207f) *
         bit_cast<float>(bit_cast<unsigned>(shifted) << 23);
}

// x = 2^n m with m near 1, and log m = 2 atanh((m - 1) / (m + 1)).
LMC_INLINE float log_(float x) {
  constexpr int kRootHalf = 0x3F3504F3;
  const int n = (bit_cast<int>(x) - kRootHalf) >> 23;
  const float m = bit_cast<float>(bit_cast<int>(x) - (n << 23));
  const float s = (m - 1.0f) / (m + 1.0f);
  const float z = s * s;
  const float series = 2.0f + z * (2.0f / 3 + z * (2.0f / 5 + z * (2.0f / 7 + z * (2.0f / 9))));
  const float finite = float(n) * 0.693147181f + s * series;
  return x == 0                 ? -__builtin_inff()
         : x < 0                ? __builtin_nanf("")
         : x < __builtin_inff() ? finite
                                : x;
}

// Near 0 the formula in e^x cancels, so a polynomial takes over.
LMC_INLINE float tanh_(float x) {
  const float size = __builtin_fabsf(x);
  const float z = x * x;
  const float near = fma_(
      size * z,
      polynomial(z, -0.333332986f, 0.133319244f, -0.0537838191f, 0.020795932f, -0.00589510705f),
      size);
  const float far = 1.0f - 2.0f / (exp_(2.0f * size) + 1.0f);
  return __builtin_copysignf(size < 0.6f ? near : far, x);
}

LMC_INLINE float expm1_(float x) {
  const float series = polynomial(x, 1.0f / 2, 1.0f / 6, 1.0f / 24, 1.0f / 120, 1.0f / 720,
                                  1.0f / 5040, 1.0f / 40320);
  const float near = fma_(x * x, series, x);
  const float far = exp_(x) - 1.0f;
  return __builtin_copysignf(__builtin_fabsf(x) < 0.5f ? near : far, x);
}

// The second term gives back what rounding 1 + x took away.
LMC_INLINE float log1p_(float x) {
  const float sum = 1.0f + x;
  const float lost = (x - (sum - 1.0f)) / sum;
  return __builtin_copysignf(log_(sum) + (lost == lost ? lost : 0.0f), x);
}

LMC_INLINE float pow_(float x, float y) { return __builtin_powf(x, y); }
LMC_INLINE float sigmoid_(float x) { return 1.0f / (1.0f + exp_(-x)); }
LMC_INLINE float sqrt_(float x) { return __builtin_sqrtf(x); }
LMC_INLINE float rsqrt_(float x) { return 1.0f / __builtin_sqrtf(x); }

LMC_INLINE double exp_(double x) { return __builtin_exp(x); }
LMC_INLINE double log_(double x) { return __builtin_log(x); }
LMC_INLINE double expm1_(double x) { return __builtin_expm1(x); }
LMC_INLINE double log1p_(double x) { return __builtin_log1p(x); }
LMC_INLINE double pow_(double x, double y) { return __builtin_pow(x, y); }
LMC_INLINE double tanh_(double x) { return __builtin_tanh(x); }
LMC_INLINE double sigmoid_(double x) { return 1 / (1 + __builtin_exp(-x)); }
LMC_INLINE double sqrt_(double x) { return __builtin_sqrt(x); }
LMC_INLINE double rsqrt_(double x) { return 1 / __builtin_sqrt(x); }

// The compiler's time grows with the square of a function's length. So a kernel that uses very many
// of the long functions calls these copies, which g++ also makes for whole vectors.
#define LMC_OUTLINE(name)                                                                        \
  _Pragma("omp declare simd notinbranch")                                                        \
  [[gnu::noinline, gnu::const]] static float name(float x) { return ::name(x); }                 \
  LMC_INLINE double name(double x) { return ::name(x); }
namespace outlined {
LMC_OUTLINE(exp_) LMC_OUTLINE(expm1_) LMC_OUTLINE(log_) LMC_OUTLINE(log1p_)
LMC_OUTLINE(sigmoid_) LMC_OUTLINE(tanh_)
}
#define LMC_USE_OUTLINED                                                   \
  using outlined::exp_, outlined::expm1_, outlined::log_, outlined::log1p_, \
      outlined::sigmoid_, outlined::tanh_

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
