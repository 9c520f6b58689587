#pragma once

#include "compiler/ops/scan.h"
#include "compiler/scan/local/request.h"

namespace lmc {

/// Records the nest for a CPU: one loop over tasks whose largest value suits the L1 cache.
///
/// Unless it is asked for, it throws Unfit if a library would multiply faster, or if a step
/// computes little besides its inputs and outputs.
Values record_for_threads(Scan scan, const LocalRequest& request);

}  // namespace lmc
