#pragma once

#include "compiler/kernel/history.h"

namespace lmc {

/// A loop of one product and its epilogue, as one kernel. The product's c never reaches memory.
struct ResidentLoop {
  int64_t count;
  Product product;
};

namespace cuda {

/// The extents of such a loop's product. Its result has `segments` runs of `width` columns.
struct ResidentShape {
  int64_t rows;
  int64_t terms;
  int64_t segments;
  int64_t width;
};

/// Whether a cluster holds the weights, and the GPU holds clusters for all rows at once.
bool has_room(const ResidentShape& shape, const Target& target);

/// Whether there is room, and the kernel can read the operands as they lie.
bool fits(const ResidentLoop& loop, const Target& target);

/// For a loop that fits.
KernelSource emit(const ResidentLoop& loop, const History& history, const Target& target);

}  // namespace cuda
}  // namespace lmc
