#pragma once

#include <string>

#include "compiler/scan/local/gpu/layout.h"
#include "compiler/scan/local/tasks.h"
#include "compiler/target/target.h"

namespace lmc {

/// How a scan is spread over thread blocks. Its gradient is spread likewise.
struct BlockPlan {
  Tasks tasks;
  ThreadLayout state;  ///< of a task's largest value, without its axes of extent 1
  int64_t threads = 0;
  int64_t span = 0;         ///< the steps whose inputs arrive together
  bool recomputes = false;  ///< whether the gradient keeps only the state at each span's start
  double microseconds = 0;  ///< an estimate, for the whole scan

  /// For a body with no contraction. Throws Unfit if no part of it fits a block.
  static BlockPlan of(Scan scan, const Target& target);
};

/// "128 blocks of 256 threads, each with [64,32] of the state; spans of 16 steps"
std::string to_string(const BlockPlan& plan);

/// The elements of a step's largest input or output.
int64_t largest_moved(Scan scan);

}  // namespace lmc
