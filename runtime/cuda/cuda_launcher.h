#pragma once

#include <memory>

#include "runtime/core/launcher.h"

namespace lmc::runtime {

/// Enqueues calls on the caller's streams, on the GPU with that ordinal.
///
/// A call goes out as plain launches, in order. If the same call comes again, with the same
/// addresses, it becomes a CUDA graph. Only in a graph, its own or the caller's, do lanes overlap.
std::unique_ptr<Launcher> make_cuda_launcher(const Plan& plan, int ordinal);

}  // namespace lmc::runtime
