#pragma once

#include <memory>

#include "runtime/core/launcher.h"

namespace lmc::runtime {

/// Runs commands in order, before `launch` returns. With 0 threads, it uses all that it may.
std::unique_ptr<Launcher> make_cpu_launcher(const Plan& plan, int threads);

}  // namespace lmc::runtime
