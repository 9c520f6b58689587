
/* c[m,n] = a[m,k] b[k,n]. Every extent and stride is a constant where these are inlined, so the
   loops over a tile unroll and its sums stay in registers.

   b comes in panels of 16 columns, the last one filled up with zeros. */

#define LMC_INLINE_LOOPS LMC_INLINE LMC_ATTRIBUTES

#if LMC_LANES > 1
typedef float floats __attribute__((vector_size(4 * LMC_LANES), aligned(4), may_alias));
#else
typedef float floats;
#endif

#if LMC_LANES == 16 || defined(__aarch64__)
#define LMC_REGISTERS 32
#else
#define LMC_REGISTERS 16
#endif

#ifndef LMC_MULTIPLY_ADD
#define LMC_MULTIPLY_ADD(sum, x, terms) sum += (x) * (terms)
#endif

/* The extent k, then the strides of each matrix. Those of b lead to its next row and panel. */
#define LMC_LAYOUT                                                                     \
  ptrdiff_t k, ptrdiff_t a_row, ptrdiff_t a_column, ptrdiff_t b_row, ptrdiff_t b_panel, \
      ptrdiff_t c_row, ptrdiff_t c_column
#define LMC_SAME_LAYOUT k, a_row, a_column, b_row, b_panel, c_row, c_column

LMC_INLINE_LOOPS void add_terms(floats* sums, int rows, int vectors, const float* a,
                                ptrdiff_t a_row, const float* b, ptrdiff_t b_panel) {
  LMC_CONTRACT
  LMC_UNROLL for (int r = 0; r < rows; ++r) {
    LMC_UNROLL for (int v = 0; v < vectors; ++v) {
      const float* terms = b + v * LMC_LANES / 16 * b_panel + v * LMC_LANES % 16;
      LMC_MULTIPLY_ADD(sums[r * vectors + v], a[r * a_row], *(const floats*)terms);
    }
  }
}

LMC_INLINE_LOOPS void multiply_tile(int rows, int columns, int ways, const float* a, const float* b,
                                    float* c, LMC_LAYOUT) {
  const int vectors = (columns + LMC_LANES - 1) / LMC_LANES;
  const int count = rows * vectors;
  const floats zero = {0};
  floats sums[24];
  LMC_UNROLL for (int i = 0; i < 24; ++i) sums[i] = zero;
  for (ptrdiff_t i = 0; i + ways <= k; i += ways) {
    add_terms(sums, rows, vectors, a + i * a_column, a_row, b + i * b_row, b_panel);
    if (ways == 1) continue;
    add_terms(sums + count, rows, vectors, a + (i + 1) * a_column, a_row, b + (i + 1) * b_row,
              b_panel);
  }
  if (k % ways != 0)
    add_terms(sums, rows, vectors, a + (k - 1) * a_column, a_row, b + (k - 1) * b_row, b_panel);

  LMC_UNROLL for (int i = 0; i < count; ++i) {
    const int first = i % vectors * LMC_LANES;
    const int lanes = columns - first < LMC_LANES ? columns - first : LMC_LANES;
    float* to = c + i / vectors * c_row + first * c_column;
    union { floats whole; float lane[LMC_LANES]; } sum;
    sum.whole = sums[i];
    if (ways == 2) sum.whole += sums[count + i];
    if (c_column == 1 && lanes == LMC_LANES) {
      *(floats*)to = sum.whole;
    } else {
      for (int l = 0; l < lanes; ++l) to[l * c_column] = sum.lane[l];
    }
  }
}

LMC_INLINE_LOOPS void multiply_columns(ptrdiff_t m, int columns, int ways, const float* a,
                                       const float* b, float* c, LMC_LAYOUT) {
  const ptrdiff_t whole = m - m % 6;
  for (ptrdiff_t i = 0; i < whole; i += 6)
    multiply_tile(6, columns, ways, a + i * a_row, b, c + i * c_row, LMC_SAME_LAYOUT);
  if (whole < m) {
    multiply_tile((int)(m % 6), columns, ways, a + whole * a_row, b, c + whole * c_row,
                  LMC_SAME_LAYOUT);
  }
}

/* A tile is whole panels wide, or lies within one. */
LMC_INLINE_LOOPS void multiply(ptrdiff_t m, ptrdiff_t n, const float* a, const float* b, float* c,
                               LMC_LAYOUT) {
  const int of_one_row = LMC_LANES == 1 ? 8 : 12;
  const int width = LMC_LANES * (m == 1 ? of_one_row : m <= 3 || LMC_REGISTERS == 32 ? 4 : 2);
  const ptrdiff_t whole = n - n % width;
  /* A few sums would wait for their own additions, so odd terms get sums of their own. All tiles
     agree on that, since a row's bits must not depend on its place. */
  const ptrdiff_t vectors = ((n < width ? n : width) + LMC_LANES - 1) / LMC_LANES;
  const int ways = (m < 6 ? m : 6) * vectors <= 6 ? 2 : 1;
  for (ptrdiff_t j = 0; j < whole; j += width) {
    multiply_columns(m, width, ways, a, b + j / 16 * b_panel + j % 16, c + j * c_column,
                     LMC_SAME_LAYOUT);
  }
  if (whole < n) {
    multiply_columns(m, (int)(n % width), ways, a, b + whole / 16 * b_panel + whole % 16,
                     c + whole * c_column, LMC_SAME_LAYOUT);
  }
}

LMC_INLINE_LOOPS void pack_panel(int columns, ptrdiff_t k, const float* restrict b, ptrdiff_t b_row,
                                 ptrdiff_t b_column, float* restrict panel) {
  for (ptrdiff_t i = 0; i < k; ++i) {
    for (int l = 0; l < columns; ++l) panel[i * 16 + l] = b[i * b_row + l * b_column];
    for (int l = columns; l < 16; ++l) panel[i * 16 + l] = 0;
  }
}

LMC_INLINE_LOOPS void pack(ptrdiff_t n, ptrdiff_t k, const float* b, ptrdiff_t b_row,
                           ptrdiff_t b_column, float* panels) {
  const ptrdiff_t whole = n - n % 16;
  for (ptrdiff_t j = 0; j < whole; j += 16)
    pack_panel(16, k, b + j * b_column, b_row, b_column, panels + j * k);
  if (whole < n)
    pack_panel((int)(n % 16), k, b + whole * b_column, b_row, b_column, panels + whole * k);
}
