#pragma once

#include "compiler/ir/module.h"
#include "compiler/target/options.h"

namespace lmc {

/// Casts the 16-bit operands of each matmul to f32, since the CPU's matmuls take no other floats
/// but f64. The result is f32 either way.
void widen_operands(Module& module, const CompileOptions& options);

}  // namespace lmc
