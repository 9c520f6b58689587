
// What a routine builds on, and what tiled_matmul.inl expects of the source around it.

// Only a function that is not inlined keeps the promise of its `__restrict__` parameters.
//
// Unless asked to schedule, g++ writes one gate's whole chain of operations after another, and the
// processor looks too little ahead to overlap them. Before 12, asking would drop its other options.
#if !defined(__clang__) && __GNUC__ >= 12
#define LMC_ROUTINE [[gnu::noinline, gnu::optimize("schedule-insns", "sched-pressure")]] static
#else
#define LMC_ROUTINE [[gnu::noinline]] static
#endif

using ptrdiff_t = i64;
#define restrict __restrict__
#define LMC_ATTRIBUTES
#define LMC_CONTRACT
#undef LMC_UNROLL
#define LMC_UNROLL _Pragma("GCC unroll 24")

#if defined(__AVX512F__)
#define LMC_LANES 16
#elif defined(__AVX2__)
#define LMC_LANES 8
#else
#define LMC_LANES 4
#endif

// The compiler may contract nothing, since fused kernels share the function.
#ifdef __FMA__
#define LMC_MULTIPLY_ADD(sum, x, terms) \
  asm("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"((x) - floats{}), "vm"(terms))
#endif
