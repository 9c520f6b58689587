// What the passes share that run two persistent scans side by side.
#pragma once

#include "compiler/ir/module.h"
#include "compiler/scan/persistent/tiling.h"

namespace lmc {

/// The estimates must promise this speed-up.
inline constexpr double kLeastGainFromHalves = 1.1;

/// What each scan that keeps to a `half` may use.
CompileOptions on_half_the_gpu(CompileOptions options);

/// Throws Unfit if there is none.
cuda::Tiling quickest_tiling(const Recurrence& sketch, const CompileOptions& options);

/// Offers `join` each persistent scan that has the whole GPU, with the next one of its call. A scan
/// is offered no more once `join` returns true.
void join_neighbouring_scans(Function& function, const CompileOptions& options,
                             const std::function<bool(Scan, Scan, bool is_backward)>& join);

}  // namespace lmc
