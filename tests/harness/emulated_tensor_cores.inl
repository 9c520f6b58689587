// In place of compiler/scan/local/gpu/device/tensor_cores.cuh.

template <bool kTransposed, int kCount>
void load_blocks(unsigned (&blocks)[kCount], const void* row) {
  struct alignas(16) Row {
    unsigned short elements[8];
  };
  const Row* rows = all_lanes(*static_cast<const Row*>(row));
  const int g = threadIdx.x % 32 / 4, q = threadIdx.x % 4;
  for (int i = 0; i < kCount; ++i) {
    const auto at = [&](int j) -> unsigned {
      return kTransposed ? rows[8 * i + j].elements[g] : rows[8 * i + g].elements[j];
    };
    blocks[i] = at(2 * q) | at(2 * q + 1) << 16;
  }
}

template <class T>
void multiply_blocks(float* upper, float* lower, const unsigned (&a)[4], const unsigned (&b)[2]) {
  struct Operands {
    T a[4][2], b[2][2];
  } own;
  memcpy(own.a, a, sizeof a);
  memcpy(own.b, b, sizeof b);
  const Operands* lanes = all_lanes(own);
  const int g = threadIdx.x % 32 / 4, q = threadIdx.x % 4;
  for (int k = 0; k < 16; ++k) {
    for (int j = 0; j < 2; ++j) {
      const float right = lanes[4 * (2 * q + j) + k % 8 / 2].b[k / 8][k % 2];
      upper[j] += lanes[4 * g + k % 8 / 2].a[k / 8 * 2][k % 2] * right;
      lower[j] += lanes[4 * g + k % 8 / 2].a[k / 8 * 2 + 1][k % 2] * right;
    }
  }
}
