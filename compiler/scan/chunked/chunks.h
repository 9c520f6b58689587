#pragma once

#include <cstdint>

#include "compiler/ir/graph.h"

namespace lmc {

/// A linear form for all steps. Each of n states is a K x V matrix.
struct Coefficients {
  Value decays;     ///< [steps, n, 1, K or 1]
  Value keys;       ///< [steps, n, outers, K]
  Value values;     ///< [steps, n, outers, V]
  Value feedbacks;  ///< the outer products' queries, as `keys`; or null
  Value queries;    ///< [steps, n, reads, K]; or null
};

struct ChunkResults {
  Value last;   ///< [n, K, V]
  Value reads;  ///< S' query: [steps, n, reads, V]; or null
};

/// Records the recurrence as matmuls within chunks of `length` steps, a power of 2, and a scan from
/// chunk to chunk.
///
/// A chunk is built from two halves, and each of those likewise. A step of the second half sees one
/// of the first through the product of the decays up to the middle, times that of those after it.
/// So no decay is divided by, and none needs a logarithm: they may be 0, tiny or negative. The same
/// halves solve for the feedback by substitution, which stays accurate on nearly equal keys.
ChunkResults record_chunks(const Coefficients& all, Value first, int64_t length, bool reverse);

}  // namespace lmc
