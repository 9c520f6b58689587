#include "compiler/backends/backend.h"

namespace lmc {

// Weights are packed as the source is written, so even a matmul with a vector is quicker than a
// sum. And there are no threads to share a reduction.
const Backend kCBackend{
    .passes = {{Hook::kBeforeGradients, "widen-operands"},
               {Hook::kBeforeGradients, "expand-outer-products"},
               {Hook::kSchedule, "run-in-turn"}},
    .skipped_passes = {"sum-thin-products", "split-reductions"},
};

}  // namespace lmc
