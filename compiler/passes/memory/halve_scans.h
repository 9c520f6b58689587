#pragma once

#include "compiler/ir/module.h"
#include "compiler/target/options.h"

namespace lmc {

/// Each rank of this knob halves the bytes that may pass whole.
inline constexpr const char* kHalvingKnob = "halving";

/// In a plan of two calls, runs a scan in two halves if much passes between it and matmuls.
///
///   ds = scan(xs @ v);  dw = transpose(ds) @ hs
/// becomes
///   d1 = scan(x1 @ v);  dw1 = transpose(d1) @ h1
///   d2 = scan(x2 @ v);  dw = dw1 + transpose(d2) @ h2
///
/// Those values come on top of all that the caller holds, and the halves can share their memory.
/// The price is a few launches. Other results are joined, which copies nothing: see Storage.
void halve_scans(Function& function, const CompileOptions& options);

}  // namespace lmc
