#pragma once

#include "compiler/ops/scan.h"
#include "compiler/scan/local/request.h"

namespace lmc {

/// Records the nest for a GPU: a loop for each cut, a loop over spans, and the steps of a span.
///
///   scan { scan { z = sigmoid(xs);  hs = scan over(z) { h + z * (x - h) };  ys = hs * gate } }
///
/// What no carry feeds is computed for all of a span's steps at once, and so is what feeds no
/// carry. All threads share that work, and the steps keep only what must wait.
///
/// It throws Unfit if no part of the scan fits a block, or, unless it is asked for, if launching
/// each step should be quicker. It leaves dead code.
Values record_for_blocks(Scan scan, const LocalRequest& request);

/// Whether a step multiplies each row's or head's vector by weights, as the persistent kernel does
/// better.
bool is_dense_cell(Scan scan, Precision precision);

}  // namespace lmc
