
/* What the ops' formulas call, in place of a math library. Nothing here branches. */

#define LMC_BIT_CAST(name, To, From) \
  LMC_INLINE To name(From x) {       \
    union { From from; To to; } both; \
    both.from = x;                   \
    return both.to;                  \
  }
LMC_BIT_CAST(as_float, float, uint32_t)
LMC_BIT_CAST(as_unsigned, uint32_t, float)
LMC_BIT_CAST(as_int, int32_t, float)
LMC_BIT_CAST(as_double, double, u64)
LMC_BIT_CAST(as_u64, u64, double)

/* These two pass a NaN on, from either side. */
#define max_(a, b) ((a) > (b) || (a) != (a) ? (a) : (b))
#define min_(a, b) ((a) < (b) || (a) != (a) ? (a) : (b))
#define modular(x) ((u64)(x))
#define abs_(x) ((x) <= 0 ? 0 - (x) : (x))
#define integer_abs(x) ((x) <= 0 ? 0 - modular(x) : modular(x))

LMC_INLINE float fma_(float a, float b, float c) {
#if LMC_EXTENSIONS && (defined(__FMA__) || defined(__ARM_FEATURE_FMA))
  return __builtin_fmaf(a, b, c);
#else
  return a * b + c;
#endif
}

/* c0 + c1 x + c2 x^2 + ... */
#define polynomial(x, ...)                                                              \
  LMC_NINTH(__VA_ARGS__, LMC_P8, LMC_P7, LMC_P6, LMC_P5, LMC_P4, LMC_P3, LMC_P2, ~, ~) \
  (x, __VA_ARGS__)
#define LMC_NINTH(a, b, c, d, e, f, g, h, ninth, ...) ninth
#define LMC_P2(x, c0, c1) fma_(c1, x, c0)
#define LMC_P3(x, c0, ...) fma_(LMC_P2(x, __VA_ARGS__), x, c0)
#define LMC_P4(x, c0, ...) fma_(LMC_P3(x, __VA_ARGS__), x, c0)
#define LMC_P5(x, c0, ...) fma_(LMC_P4(x, __VA_ARGS__), x, c0)
#define LMC_P6(x, c0, ...) fma_(LMC_P5(x, __VA_ARGS__), x, c0)
#define LMC_P7(x, c0, ...) fma_(LMC_P6(x, __VA_ARGS__), x, c0)
#define LMC_P8(x, c0, ...) fma_(LMC_P7(x, __VA_ARGS__), x, c0)

#define builtin_inff() LMC_INFINITY
#define builtin_nanf(payload) LMC_NAN
LMC_INLINE float builtin_fabsf(float x) { return as_float(as_unsigned(x) & 0x7FFFFFFFu); }
LMC_INLINE float builtin_copysignf(float size, float sign) {
  return as_float((as_unsigned(size) & 0x7FFFFFFFu) | (as_unsigned(sign) & 0x80000000u));
}

/* The processor's own root would call libm to set errno, unless the compiler is told otherwise.
   Newton's steps toward 1 / sqrt(x), in double, give the same bits. */
LMC_INLINE float builtin_sqrtf(float x) {
#if LMC_LANES > 1 && defined(__NO_MATH_ERRNO__) && defined(__OPTIMIZE__)
  return __builtin_sqrtf(x);
#else
  const double wide = x, half = 0.5 * wide;
  double y = as_double(0x5FE6EB50C7B537A9u - (as_u64(wide) >> 1));
  y *= 1.5 - half * y * y;
  y *= 1.5 - half * y * y;
  y *= 1.5 - half * y * y;
  const double near = wide * y;
  const float root = (float)(near + 0.5 * y * (wide - near * near));
  return x < 0 ? LMC_NAN : x == 0 || x == LMC_INFINITY ? x : root;
#endif
}

/* 2^(y log2 |x|) in double, with the special cases of C's pow. */
LMC_INLINE float round_(float x);
LMC_INLINE float builtin_powf(float x, float y) {
  const float size = builtin_fabsf(x);
  const u64 exponent = (as_u64(size) + 0x00095F619980C433u) >> 52; /* rounds up from sqrt(2) */
  const double m = as_double(as_u64(size) - ((exponent - 1023) << 52));
  const double s = (m - 1) / (m + 1), z = s * s;
  const double tail = 1.0 / 7 + z * (1.0 / 9 + z * (1.0 / 11 + z * (1.0 / 13)));
  const double finite = ((int32_t)exponent - 1023) +
                        2.8853900817779268 * s * (1 + z * (1.0 / 3 + z * (1.0 / 5 + z * tail)));
  const double power = y * (size == 0 ? -LMC_INFINITY : size < LMC_INFINITY ? finite : size);
  const double t = power < -200 ? -200 : power > 200 ? 200 : power;

  const double shifted = t + 0x1.8p52;
  const double r = (t - (shifted - 0x1.8p52)) * 0.6931471805599453;
  const double rest = 1.0 / 120 + r * (1.0 / 720 + r * (1.0 / 5040 + r * (1.0 / 40320)));
  const double series = 1 + r * (1 + r * (0.5 + r * (1.0 / 6 + r * (1.0 / 24 + r * rest))));
  const float scaled = (float)(series * as_double((as_u64(shifted) + 1023) << 52));

  const float result = y == 0 || size == 1 ? 1.0f : scaled;
  const float of_whole = round_(0.5f * y) == 0.5f * y ? result : builtin_copysignf(result, x);
  return round_(y) == y ? of_whole : x < 0 && size < LMC_INFINITY ? LMC_NAN : result;
}

/* sin(x + pi * half_turns), for 0 or 0.5 of them. x / pi is summed from pieces of 1 / pi, which
   start after the bits whose products with a large x are whole turns. */
LMC_INLINE double times_piece(float x, double to_2p52, double to_2p80, double to_2p108,
                              double beyond) {
  const double size = builtin_fabsf(x);
  const double lower = size < 0x1p52 ? to_2p52 : to_2p80;
  const double upper = size < 0x1p108 ? to_2p108 : beyond;
  return x * (size < 0x1p80 ? lower : upper);
}
LMC_INLINE float shifted_sine(float x, double half_turns) {
  const double first =
      times_piece(x, 0x1.45f306cp-2, 0x1.c9c8828p-30, 0x1.29fc274p-57, 0x1.7d1f534p-85);
  const double second =
      times_piece(x, 0x1.c9c8828p-30, 0x1.29fc274p-57, 0x1.7d1f534p-85, 0x1.bb81b6cp-114);
  const double rest = times_piece(x, 0x1.29fc2757d1f53p-57, 0x1.7d1f534ddc0dbp-85,
                                  0x1.bb81b6c52b328p-114, 0x1.4acc9e21c821p-144);
  const double within_a_turn = first - ((first + 0x1.8p53) - 0x1.8p53);
  const double nearest = (within_a_turn + second + rest + half_turns) + 0x1.8p52;
  const double t = within_a_turn - (nearest - 0x1.8p52 - half_turns) + second + rest;
  const double z = t * t;
  const double tail = 2.55006969681 + z * (-0.598241901408 + z * 0.077559866478);
  const double sine = t * (3.14159263689 + z * (-5.16770968363 + z * tail));
  return (float)as_double(as_u64(sine) ^ as_u64(nearest) << 63);
}

/* Floats of 16 bits are only for storing. */
LMC_INLINE float from_bf16(uint16_t bits) { return as_float((uint32_t)bits << 16); }
LMC_INLINE uint16_t to_bf16(float x) {
  const uint32_t word = as_unsigned(x);
  return (uint16_t)(x != x ? 0x7FFF : (word + 0x7FFF + (word >> 16 & 1)) >> 16);
}
LMC_INLINE float from_f16(uint16_t bits) {
  const int32_t code = bits & 0x7FFF;
  const int32_t subnormal = as_int((float)code * 0x1p-24f);
  const int32_t normal = (code << 13) + (code < 0x7C00 ? 112 << 23 : 224 << 23);
  return as_float((uint32_t)(bits & 0x8000) << 16 | (uint32_t)(code < 0x400 ? subnormal : normal));
}
LMC_INLINE uint16_t to_f16(float x) {
  const int32_t size = as_int(x) & 0x7FFFFFFF;
  const int32_t subnormal = as_int(builtin_fabsf(x) + 0.5f) - as_int(0.5f);
  const int32_t normal = (size - (112 << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
  const int32_t finite = size < as_int(0x1p-14f) ? subnormal : normal;
  const int32_t code = x != x ? 0x7FFF : finite < 0x7C00 ? finite : 0x7C00;
  return (uint16_t)((as_int(x) >> 16 & 0x8000) | code);
}

/* The call goes on with row 0, so that no access leaves its tensor, and returns the code. */
LMC_INLINE i64 checked_index(i64 id, i64 limit, i64* fault, int code) {
  if (id >= 0 && id < limit) return id;
  if (*fault == 0) *fault = code;
  return 0;
}

/* A word of Philox4x32-10 (Salmon, Moraes, Dror and Shaw 2011), as a number in [0, 1). */
LMC_INLINE float random_uniform(i64 seed, i64 counter, uint32_t stream, i64 index) {
  uint32_t c0 = (uint32_t)(index >> 2), c1 = (uint32_t)(index >> 34), c2 = (uint32_t)counter;
  uint32_t c3 = stream, k0 = (uint32_t)seed, k1 = (uint32_t)(seed >> 32);
  for (int i = 0; i < 10; ++i, k0 += 0x9E3779B9u, k1 += 0xBB67AE85u) {
    const u64 p0 = (u64)0xD2511F53u * c0, p1 = (u64)0xCD9E8D57u * c2;
    c0 = (uint32_t)(p1 >> 32) ^ c1 ^ k0;
    c1 = (uint32_t)p1;
    c2 = (uint32_t)(p0 >> 32) ^ c3 ^ k1;
    c3 = (uint32_t)p0;
  }
  const uint32_t word = index & 2 ? (index & 1 ? c3 : c2) : (index & 1 ? c1 : c0);
  return (float)(int32_t)(word >> 8) * 0x1p-24f;
}
