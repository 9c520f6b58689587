// The two instructions that tiles.cuh is built on. A block is 8 x 8 elements of 16 bits.

// Lane 8i + r points to row r of block i. Lane 4g + q gets elements 2q and 2q + 1 of each block's
// row g, or of its column g if kTransposed.
template <bool kTransposed>
LMC_INLINE void load_blocks(unsigned (&blocks)[2], const void* row) {
  const unsigned address = __cvta_generic_to_shared(row);
#define LMC_LOAD(form)                                                            \
  asm volatile("ldmatrix.sync.aligned.m8n8.x2" form ".shared.b16 {%0, %1}, [%2];" \
               : "=r"(blocks[0]), "=r"(blocks[1])                                 \
               : "r"(address)                                                     \
               : "memory")
  if constexpr (kTransposed) {
    LMC_LOAD(".trans");
  } else {
    LMC_LOAD("");
  }
#undef LMC_LOAD
}

template <bool kTransposed>
LMC_INLINE void load_blocks(unsigned (&blocks)[4], const void* row) {
  const unsigned address = __cvta_generic_to_shared(row);
#define LMC_LOAD(form)                                                                    \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(blocks[0]), "=r"(blocks[1]), "=r"(blocks[2]), "=r"(blocks[3])       \
               : "r"(address)                                                             \
               : "memory")
  if constexpr (kTransposed) {
    LMC_LOAD(".trans");
  } else {
    LMC_LOAD("");
  }
#undef LMC_LOAD
}

// [16, 8] += [16, 16] x [16, 8]. The blocks of a go down and then across.
template <class T>
LMC_INLINE void multiply_blocks(float* upper, float* lower, const unsigned (&a)[4],
                                const unsigned (&b)[2]) {
#define LMC_MULTIPLY(types)                                                  \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." types                         \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])       \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (kIsSame<T, bf16>) {
    LMC_MULTIPLY("bf16.bf16");
  } else {
    LMC_MULTIPLY("f16.f16");
  }
#undef LMC_MULTIPLY
}
