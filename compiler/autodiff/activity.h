#pragma once

#include "compiler/analysis/dataflow.h"

namespace lmc {

/// The values that need a cotangent: those on a differentiable path from an input to the loss.
/// Paths go through scans, but not back into earlier steps of those that `site` lies in.
ValueSet find_active(Value loss, const Values& inputs, const Region& site);

}  // namespace lmc
