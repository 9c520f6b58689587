#pragma once

#include "compiler/ir/rewrite.h"
#include "compiler/ops/scan.h"

namespace lmc {

/// Records a copy of the scan that runs some of its steps, on those parts of its sequences. It goes
/// on from the final carries in `results`, if they are there, and leaves its own results in their
/// place.
Scan add_span(Scan whole, const Dim& steps, const Values& sequences, ValueMap& results);

}  // namespace lmc
