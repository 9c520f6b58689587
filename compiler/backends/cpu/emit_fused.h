#pragma once

#include "compiler/kernel/command.h"
#include "compiler/kernel/kernel_source.h"

namespace lmc::cpu {

/// C++ whose innermost loops vectorise. The runtime's threads share out its tasks, and each task
/// owns the elements that it writes, so results do not depend on the number of threads.
KernelSource emit(const Launch::Part& part);

/// A pointwise kernel in the form of an Epilogue of schema/plan.fbs.
KernelSource emit_epilogue(const Kernel& kernel);

}  // namespace lmc::cpu
