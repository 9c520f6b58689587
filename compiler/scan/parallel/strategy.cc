// A linear recurrence, cut into chunks of steps that run side by side as local scans.
#include "compiler/scan/strategy.h"

#include "compiler/scan/parallel/split_time.h"

namespace lmc {

extern const Strategy kParallelStrategy{
    .name = kParallel,
    .passes = {{Hook::kBeforeGradients, "split-time"}},
};

}  // namespace lmc
