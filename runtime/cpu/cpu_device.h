#pragma once

#include <memory>

#include "runtime/core/device.h"

namespace lmc::runtime {

/// Runs commands in order, before `run` returns. With 0 threads, it uses all that it may.
std::unique_ptr<Device> make_cpu_device(const Plan& plan, int threads, World& world);

}  // namespace lmc::runtime
