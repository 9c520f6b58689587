#pragma once

#include <vector>

#include "compiler/ir/graph.h"

namespace lmc {

/// One state's LinearForm over a chunk of steps, with a row for each step. Null is zero.
struct ChunkForm {
  struct Row {
    Value query;  ///< [steps, K]
    Value value;  ///< [steps, V]
  };
  struct Outer {
    Value key;
    Row row;  ///< At most one has a query.
  };

  Value log_decay;  ///< [steps, K or 1]
  std::vector<Outer> outers;
  Values queries;  ///< of the reads
  bool reverse = false;
};

struct ChunkStep {
  Value state;
  Values reads;  ///< S' query, as [steps, V]
};

/// Records a chunk as small matmuls, from a state [K, V]. Its steps are a power of two.
///
/// With G for the sum of the log-decays up to a step, step t sees step s through exp(G[t-1] -
/// G[s]). One decay for all keys scales the product of queries and keys by that. A vector must
/// scale its operands, and exp(-G[s]) alone would overflow. So the chunk is halved again and again,
/// and steps in different halves are both referred to the middle. The same halves solve for the
/// feedback by substitution, which stays accurate on nearly equal keys.
///
/// `rounded` is the type that the matmuls' operands will get.
ChunkStep record_tiled_chunk(const ChunkForm& form, Value state, DType rounded);

/// The logarithm of a decay that is not negative. Its exponential is 0 for a decay of 0.
Value log_of_decay(Value decay);

/// Whether the value is never negative, and its gradient shrinks with it. Its logarithm's gradient
/// has rounding errors of a fixed size, which any other decay near 0 would magnify.
bool is_exponential(Value decay);

}  // namespace lmc
