#pragma once

#include "compiler/kernel/command.h"
#include "compiler/kernel/history.h"
#include "compiler/kernel/kernel_source.h"
#include "compiler/target/target.h"

namespace lmc::cuda {

/// Threads in a block of any generated kernel, as in device/prelude.cuh.
inline constexpr int kThreads = 256;

inline constexpr std::string_view kFusedLibrary = "backends/cuda/device/fused.cuh";

/// The name and parameters of a kernel: `void* p0`, `void* p1`, ..., and then the dimensions.
std::string kernel_signature(size_t arguments, size_t dimensions = 0);

/// One kernel for all parts of the launch: each part takes a range of its blocks.
KernelSource emit(const Launch& launch, const History& history, const Target& target);

}  // namespace lmc::cuda
