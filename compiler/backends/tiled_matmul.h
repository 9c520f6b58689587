#pragma once

#include <string>
#include <vector>

#include "compiler/kernel/program.h"

namespace lmc {

/// A product in the form that device/tiled_matmul.inl runs, with vectors along the columns of b and
/// c.
struct TiledMatmul {
  /// A matrix, whose strides count elements.
  struct Operand {
    Address start;
    int64_t row, column, batch;
  };

  /// Where the panels of b come from.
  enum class Panels {
    kInPlace,  ///< its rows are whole panels already
    kWeights,  ///< they are packed ahead of all calls, from a parameter
    kDerived,  ///< the same, from a copy of one that the refresh entry makes
    kPacked,   ///< they are packed in each call
  };

  int64_t m, n, k, batch;
  Operand a, b, c;
  DType dtype;
  Panels panels;
  bool b_is_invariant;

  /// The product or its transpose, whichever is less work. No call may change its weights.
  static TiledMatmul of(const Product& product, const Program& program);

  /// How many of the batch have a b of their own.
  int64_t packed_count() const { return b.batch == 0 ? 1 : batch; }
  /// The floats in the panels of one b.
  int64_t packed_size() const;
  /// For each float in the panels of every b, its position in b's buffer, or -1 for a zero.
  std::vector<int64_t> packed_positions() const;

  /// The parameters and body of a C function of (a, b's panels, c), for one of the batch.
  std::string multiplying_function() const;
  /// The same of (b, its panels).
  std::string packing_function() const;
};

}  // namespace lmc
