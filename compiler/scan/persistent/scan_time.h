// How long a persistent kernel should take, by which a strategy and a tiling are chosen.
#pragma once

#include "compiler/scan/persistent/tiling.h"

namespace lmc::cuda {

/// How often the kernel meets each cause of delay.
Delays count_delays(const Recurrence& scan, const Tiling& tiling, const Target& target);

/// Those counts, at the target's costs.
double persistent_microseconds(const Recurrence& scan, const Tiling& tiling, const Target& target);

}  // namespace lmc::cuda
