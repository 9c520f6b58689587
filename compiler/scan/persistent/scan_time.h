// Estimates of how long a scan takes on a GPU, by which a strategy and a tiling are chosen.
#pragma once

#include "compiler/scan/persistent/tiling.h"

namespace lmc::cuda {

/// As one kernel with this tiling.
double persistent_microseconds(const Recurrence& scan, const Tiling& tiling, const Target& target);

/// As a loop of library products and fused kernels.
double stepwise_microseconds(const Recurrence& scan, Precision precision);

}  // namespace lmc::cuda
