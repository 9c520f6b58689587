// A linear recurrence on a matrix, as matmuls over chunks of steps.
#include "compiler/scan/strategy.h"

namespace lmc {

extern const Strategy kChunkedStrategy{
    .name = "chunked",
    .passes = {{Hook::kBeforeGradients, "chunk-linear-scans"}},
};

}  // namespace lmc
