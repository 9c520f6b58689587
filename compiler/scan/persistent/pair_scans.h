#pragma once

#include "compiler/ir/module.h"
#include "compiler/target/options.h"

namespace lmc {

/// Runs two persistent scans that do not need each other, such as the directions of a layer, side
/// by side.
///
///   a = scan(xs @ v);  p = f(a);  b = scan(xs @ w)
/// becomes
///   u = xs @ w;  a = scan(xs @ v) half=0;  b = scan(u) half=1;  p = f(a)
///
/// A step is mostly the wait for its exchanges, so half of the GPU often takes little longer.
/// Estimates decide. In a backward call, what a scan stacks comes on top of all that is saved, so
/// only scans with small stacks pair up there. Run `choose-scan-strategy` before and after.
void pair_scans(Function& function, const CompileOptions& options);

}  // namespace lmc
