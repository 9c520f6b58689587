#pragma once

#include <memory>
#include <optional>

#include "compiler/backends/c/target.h"
#include "compiler/backends/toolchain.h"
#include "compiler/kernel/history.h"
#include "compiler/passes/pass.h"

namespace lmc {

/// All that differs from one kind of device to another, once a graph is ready for it.
struct Backend {
  HookedPasses passes;
  std::vector<std::string_view> skipped_passes;  ///< of those that every other back end runs

  // The rest makes a plan's code. The C back end writes a whole program instead.

  /// The kernel of a command, or nothing if a library does all its work.
  std::optional<KernelSource> (*emit)(const Command& command, const History& history,
                                      const Target& target);
  /// Throws Error, with the cure, if the compiler is not installed.
  std::unique_ptr<Toolchain> (*toolchain)(const CompileOptions& options);
  std::string_view source_extension;
};

extern const Backend kCpuBackend, kCudaBackend, kCBackend;

inline const Backend& backend_of(const Target& target) {
  if (target.architecture == c::kArchitecture) return kCBackend;
  return target.is_cuda() ? kCudaBackend : kCpuBackend;
}

}  // namespace lmc
