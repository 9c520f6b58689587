#pragma once

#include <functional>
#include <vector>

#include "compiler/scan/chunked/linear_form.h"

namespace lmc {

/// A LinearForm as the kernel's matmuls take it. Its values are first those of a step, and in a
/// chunk they are matrices with a row for each step. Null is zero.
struct ChunkForm {
  /// scale S' query + value
  struct Row {
    Value query;
    Value scale;  ///< Null is 1.
    Value value;
  };
  struct Outer {
    Value key;
    Row row;  ///< At most one has a query.
  };
  struct Read {
    Row row;
    Value reached;
    bool is_of_next;
  };

  Value log_decay;  ///< Its exponential is 0 for a decay of 0.
  std::vector<Outer> outers;
  std::vector<Read> reads;
  bool has_vector_decay = false;
  bool reverse = false;

  /// With one decay for all keys, a key or a query may be an input that nothing else touches. So
  /// the factors that its elements share are taken out of it.
  static ChunkForm of(const LinearForm& form, bool reverse);

  enum class Width { kOne, kKeys, kValues };
  /// Visits each value that is there.
  void each(const std::function<void(Value&, Width)>& visit);
};

/// Whether the value is never negative, and its gradient shrinks with it. Its logarithm's gradient
/// has rounding errors of a fixed size, which any other decay near 0 would magnify.
bool is_exponential(Value decay);

/// Its exponential is 0 in f32, and a chunk's sum of it keeps three decimals.
inline constexpr double kLogOfZero = -104;

}  // namespace lmc
