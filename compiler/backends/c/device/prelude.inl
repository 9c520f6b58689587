#include <stdbool.h>
#include <stddef.h>

#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "compile this file without -ffast-math: its exp, tanh and others rely on IEEE arithmetic"
#endif
#if defined(__FLT_EVAL_METHOD__) && __FLT_EVAL_METHOD__ == 2
#error "this file needs floats that round as floats: on 32-bit x86, add -msse2 -mfpmath=sse"
#endif

/* What follows is plain C99 unless the compiler is GCC or Clang, or if LMC_PLAIN_C is defined. */
#if defined(__GNUC__) && !defined(LMC_PLAIN_C)
#define LMC_EXTENSIONS 1
#else
#define LMC_EXTENSIONS 0
#endif

/* The floats in a vector register. */
#if LMC_EXTENSIONS && defined(__AVX512F__)
#define LMC_LANES 16
#elif LMC_EXTENSIONS && defined(__AVX__)
#define LMC_LANES 8
#elif LMC_EXTENSIONS && (defined(__SSE2__) || defined(__ARM_NEON) || defined(__wasm_simd128__))
#define LMC_LANES 4
#else
#define LMC_LANES 1
#endif

/* A value must round alike in every loop that computes it, or it may not equal its own maximum. So
   only matmuls let the compiler fuse a product with a sum. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=off")
#else
#pragma STDC FP_CONTRACT OFF
#endif

/* These let loops vectorise, and keep them from becoming calls of memcpy and memset. */
#if LMC_EXTENSIONS && defined(__clang__)
#define LMC_ATTRIBUTES __attribute__((no_builtin, min_vector_width(32 * LMC_LANES)))
#define LMC_CONTRACTING
#define LMC_CONTRACT _Pragma("STDC FP_CONTRACT ON")
#define LMC_SIMD _Pragma("clang loop vectorize(assume_safety) unroll(disable)")
#define LMC_UNROLL _Pragma("clang loop unroll(full)")
#pragma clang diagnostic ignored "-Wpass-failed"
#elif LMC_EXTENSIONS
#pragma GCC optimize("tree-vectorize", "vect-cost-model=dynamic", "peel-loops")
#pragma GCC optimize("no-trapping-math", "no-tree-sink", "no-thread-jumps", "no-tree-pre")
#pragma GCC optimize("no-tree-loop-distribute-patterns")
#ifdef __x86_64__ /* Only here does GCC not interleave independent chains of operations by itself. */
#pragma GCC optimize("schedule-insns", "sched-pressure")
#endif
#if LMC_LANES == 16
#pragma GCC target("prefer-vector-width=512")
#define LMC_CONTRACTING __attribute__((optimize("fp-contract=fast")))
#elif defined(__x86_64__) /* With 16 registers, loads that are moved ahead push a tile's sums out. */
#define LMC_CONTRACTING __attribute__((optimize("fp-contract=fast", "no-schedule-insns")))
#else
#define LMC_CONTRACTING __attribute__((optimize("fp-contract=fast")))
#endif
#define LMC_ATTRIBUTES
#define LMC_CONTRACT
#define LMC_SIMD _Pragma("GCC ivdep")
#define LMC_UNROLL _Pragma("GCC unroll 24")
#else
#define LMC_ATTRIBUTES
#define LMC_CONTRACTING
#define LMC_CONTRACT
#define LMC_SIMD
#define LMC_UNROLL
#endif

#if LMC_EXTENSIONS
#define LMC_INLINE static inline __attribute__((always_inline))
#define LMC_KERNEL static __attribute__((noinline)) LMC_ATTRIBUTES
#define LMC_ALIGNED __attribute__((aligned(64)))
#else
#define LMC_INLINE static inline
#define LMC_KERNEL static
#define LMC_ALIGNED
#endif

/* A model uses only some of the functions below, and may compare a value with itself. */
#ifdef __GNUC__
#pragma GCC diagnostic ignored "-Wunused-function"
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-variable"
#pragma GCC diagnostic ignored "-Wtautological-compare"
#define LMC_INFINITY __builtin_inff()
#define LMC_NAN __builtin_nanf("")
#else
#define LMC_INFINITY (1e30f * 1e30f)
#define LMC_NAN (LMC_INFINITY * 0.0f)
#endif

typedef int64_t i64;
typedef uint64_t u64;

/* Arithmetic on subnormals is many times slower, and a state that decays is full of them. Where the
   processor can, it takes them as zero during a call. */
#if LMC_EXTENSIONS && defined(__SSE2__)
#define LMC_FLUSH_TO_ZERO 0x8040u
LMC_INLINE unsigned float_mode(void) { return __builtin_ia32_stmxcsr(); }
LMC_INLINE void set_float_mode(unsigned mode) {
  __asm__ volatile("ldmxcsr %0" : : "m"(mode) : "memory");
}
#elif LMC_EXTENSIONS && defined(__aarch64__)
#define LMC_FLUSH_TO_ZERO 0x1000000u
LMC_INLINE unsigned float_mode(void) {
  u64 mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return (unsigned)mode;
}
LMC_INLINE void set_float_mode(unsigned mode) {
  __asm__ volatile("msr fpcr, %0" : : "r"((u64)mode) : "memory");
}
#else
#define LMC_FLUSH_TO_ZERO 0u
LMC_INLINE unsigned float_mode(void) { return 0; }
LMC_INLINE void set_float_mode(unsigned mode) { (void)mode; }
#endif

/* The next cache line. The caller's struct may lie anywhere. */
LMC_INLINE void* aligned(void* room) { return (char*)room + ((0 - (uintptr_t)room) & 63); }

LMC_KERNEL void copy_bytes(void* restrict to, const void* restrict from, size_t count) {
  for (size_t i = 0; i < count; ++i) ((char*)to)[i] = ((const char*)from)[i];
}

LMC_KERNEL void clear_bytes(void* to, size_t count) {
  for (size_t i = 0; i < count; ++i) ((char*)to)[i] = 0;
}
