#pragma once

#include "compiler/ir/rewrite.h"
#include "compiler/ops/scan.h"

namespace lmc {

/// Records a copy of the scan that runs some of its steps, on those parts of its sequences. It goes
/// on from the final carries in `results`, if they are there, and leaves its own results in their
/// place.
Scan add_span(Scan whole, const Dim& steps, const Values& sequences, ValueMap& results);

/// The sequence with as many more steps as make a multiple of `length`. They repeat the one that a
/// scan in that direction takes first, so that with the initial carries they give no new NaN.
Value filled_up(Value sequence, int64_t length, bool reverse);
/// For each of those steps, whether it is one of the `steps`. Null if all are.
Value are_real(const Dim& steps, int64_t length);

}  // namespace lmc
