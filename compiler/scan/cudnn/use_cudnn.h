#pragma once

#include "compiler/ir/module.h"
#include "compiler/target/options.h"

namespace lmc {

/// Under the scan strategy `cudnn`, replaces each scan by a `cudnn_layer`.
///
/// This gives the generated kernels a yardstick inside the same plan. cuDNN ties its backward pass
/// to its own forward pass, so run this before differentiate. In bf16 the whole layer is bf16,
/// unless it is too thin for narrow-products.
///
/// Throws Error for a scan whose body is no stock cell, and for a target that is not a GPU.
void use_cudnn(Module& module, const CompileOptions& options);

}  // namespace lmc
