#pragma once

#include <string>
#include <vector>

#include "compiler/kernel/memory.h"

namespace lmc {

/// A generated kernel, and how to launch it.
struct KernelSource {
  /// Stands for the kernel's name in `text`. Equal texts become one kernel.
  static constexpr std::string_view kSymbol = "LMC_KERNEL";
  static constexpr std::string_view kFused = "fused";

  std::string text;
  std::vector<Address> arguments;
  /// The files of fixed device code that it builds on, besides the back end's prelude.
  std::vector<std::string_view> libraries;
  /// What its symbol starts with. Fused kernels are compiled several together, and any other alone.
  std::string_view kind = kFused;

  // As in schema/plan.fbs.
  Formula blocks;
  int threads = 0;
  int64_t shared_bytes = 0;
  int cluster = 1;
  bool co_resident = false;
};

}  // namespace lmc
