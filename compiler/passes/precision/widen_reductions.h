#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Reduces short floats in f32, and rounds once at the end.
///
///   sum(x)   becomes   f16(sum(f32(x)))
///
/// A sum of ones in f16 stops growing at 2048, and in bf16 at 256. The casts fuse with the
/// reduction, so it reads no more memory. Run after differentiate and sink-from-scan, which make
/// sums of their own.
void widen_reductions(Function& function);

}  // namespace lmc
