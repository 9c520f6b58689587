#pragma once

#include <memory>

#include "runtime/core/device.h"

namespace lmc::runtime {

/// Runs each entry point as one CUDA graph on the GPU with that ordinal.
std::unique_ptr<Device> make_cuda_device(const Plan& plan, int ordinal, World& world);

lmc_gpu_info query_cuda_gpu(int ordinal);
int largest_cuda_cluster(int ordinal);

}  // namespace lmc::runtime
