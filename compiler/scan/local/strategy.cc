// Each row or head is a task that runs all its steps, with its state in a core's cache.
#include "compiler/scan/strategy.h"

namespace lmc {

extern const Strategy kLocalStrategy{
    .name = ScanChoice::kLocal,
    .passes = {{Hook::kBeforeGradients, "localise-scans"}},
};

}  // namespace lmc
