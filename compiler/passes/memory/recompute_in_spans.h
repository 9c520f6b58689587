#pragma once

#include <cstdint>

#include "compiler/ir/module.h"
#include "compiler/ops/scan.h"

namespace lmc {

/// Rank 1 of this knob has the pass run on the scans that no strategy has rewritten. Rank 2 has it
/// run before them, since their spans keep the matmuls of all steps outside.
inline constexpr const char* kRecomputeKnob = "recompute";

/// Has the gradient of each long scan keep one state for each span of steps, and compute the rest
/// again.
///
///   scan steps=1024 { step }
/// becomes
///   scan steps=64 recomputes=1 { scan steps=16 { step } }
///
/// The outer scan's gradient runs the inner scan once more, and then its gradient. So what is saved
/// grows with the root of the steps, for the price of a second forward pass. Run before hoisting,
/// so that the matmuls of a span's inputs and its weights' gradients stay within the span. A
/// function that takes no gradient is left alone, and so is a scan that takes one itself.
void recompute_in_spans(Function& function);

/// The steps in a span. It is 0 if there are too few for spans to save anything.
int64_t span_length(const Dim& steps);

/// Records the scan in spans of that length, and returns what replaces its results. A last span has
/// the steps that are left.
Values in_spans(Scan scan, int64_t length);

}  // namespace lmc
