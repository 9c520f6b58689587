#pragma once

#include <lmc/runtime.h>

#include "compiler/target/target.h"

namespace lmc {

/// Describes a GPU of this machine, of which `lmc_gpu_query` gave `info`, for the compiler.
Target describe_gpu(int ordinal, const lmc_gpu_info& info);

}  // namespace lmc
