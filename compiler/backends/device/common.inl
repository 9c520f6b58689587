// What generated kernels share on every device. The back end's prelude comes first, and defines
// LMC_INLINE, LMC_UNROLL, i64, bf16, f16 and report_fault.

// These two pass a NaN on, from either side.
template <class T>
LMC_INLINE T max_(T a, T b) {
  return a > b || a != a ? a : b;
}

template <class T>
LMC_INLINE T min_(T a, T b) {
  return a < b || a != a ? a : b;
}

// An integer in a type whose arithmetic wraps around. Floats and vectors stay as they are.
template <class T>
LMC_INLINE T modular(T x) {
  return x;
}
LMC_INLINE unsigned modular(int x) { return x; }
LMC_INLINE unsigned long long modular(i64 x) { return x; }

template <class T>
LMC_INLINE T abs_(T x) {
  return x <= T(0) ? T(0 - modular(x)) : x;
}

// The step goes on with row 0, so that no access leaves its buffer. The runtime reports the fault.
LMC_INLINE i64 checked_index(i64 id, i64 limit, i64* fault, int code) {
  if (id >= 0 && id < limit) return id;
  report_fault(fault, code, id);
  return 0;
}

// A word of Philox4x32-10 (Salmon, Moraes, Dror and Shaw 2011), as a number in [0, 1). Four
// neighbours share the rounds.
template <class Index>
LMC_INLINE float random_uniform(i64 seed, i64 counter, unsigned stream, Index index) {
  using u64 = unsigned long long;
  const i64 block = index >> 2;
  unsigned c0 = unsigned(block), c1 = sizeof(Index) > 4 ? unsigned(block >> 32) : 0,
           c2 = unsigned(counter), c3 = stream;
  unsigned k0 = unsigned(seed), k1 = unsigned(seed >> 32);
  LMC_UNROLL
  for (int round = 0; round < 10; ++round) {
    const u64 p0 = u64(0xD2511F53u) * c0;
    const u64 p1 = u64(0xCD9E8D57u) * c2;
    c0 = unsigned(p1 >> 32) ^ c1 ^ k0;
    c1 = unsigned(p1);
    c2 = unsigned(p0 >> 32) ^ c3 ^ k1;
    c3 = unsigned(p0);
    k0 += 0x9E3779B9u;
    k1 += 0xBB67AE85u;
  }
  const unsigned word = index & 2 ? (index & 1 ? c3 : c2) : (index & 1 ? c1 : c0);
  return float(int(word >> 8)) * 0x1p-24f;
}
