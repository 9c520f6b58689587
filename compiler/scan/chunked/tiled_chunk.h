// A chunk as small matmuls. Its steps are a power of two, and `rounded` is the type that the
// matmuls' operands will get.
//
// With G for the sum of the log-decays up to a step, step t sees step s through exp(G[t-1] - G[s]).
// One decay for all keys scales the product of queries and keys by that. A vector must scale its
// operands, and exp(-G[s]) alone would overflow. So the chunk is halved again and again, and steps
// in different halves are both referred to the middle. The same halves solve for the feedback by
// substitution, which stays accurate on nearly equal keys.
#pragma once

#include "compiler/scan/chunked/chunk_form.h"

namespace lmc {

/// The [steps, steps] matrices that take many matmuls and no state, so that all chunks can make
/// them at once: under a vector of decays, each query's scores with each key; then the feedback's
/// solver.
Values record_squares(const ChunkForm& form, DType rounded);

struct ChunkStep {
  Value state;
  Values reads;  ///< [steps, V]
};

/// The rest, from a state [K, V].
ChunkStep record_tiled_chunk(const ChunkForm& form, const Values& squares, Value state,
                             DType rounded);

}  // namespace lmc
