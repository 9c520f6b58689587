#pragma once

#include "compiler/ops/scan.h"

namespace lmc {

/// Gradient rules read values of the forward body, which the backward body cannot see. This makes
/// the forward scan emit each such value, and hands it to the backward scan as a sequence.
///
/// No arithmetic on a step's values is repeated, and nothing is stored twice: slices of sequences,
/// what is the same at every step, and views of what is stored anyway are rebuilt instead. The
/// exceptions are formulas that WideValues names, a scan that `recomputes`, which emits only its
/// carries, and one that runs on chip, which also emits long sums and the results of inner scans.
void supply_residuals(Scan forward, Scan backward);

}  // namespace lmc
