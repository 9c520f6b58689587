#pragma once

#include <map>

#include "compiler/backends/toolchain.h"
#include "compiler/kernel/kernel_source.h"
#include "compiler/kernel/program.h"

namespace lmc {

/// The kernels of a program. Commands that generate the same text share one.
struct Code {
  /// Some kernels that are compiled together.
  struct Unit {
    std::string text;
    Binary binary;
  };

  struct Kernel {
    std::string symbol;
    size_t unit;
    KernelSource source;
  };

  struct Call {
    size_t kernel;
    std::vector<Address> arguments;
  };

  std::vector<Unit> units;
  std::vector<Kernel> kernels;
  std::map<const Command*, Call> calls;  ///< for each command that has a kernel
};

/// Emits and compiles every kernel of a scheduled program. A strategy's own kernels add buffers
/// to it, so the arena is planned afterwards.
Code generate_code(Program& program, const CompileOptions& options);

}  // namespace lmc
