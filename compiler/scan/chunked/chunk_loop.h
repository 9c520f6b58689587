#pragma once

#include <functional>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/scan.h"

namespace lmc {

/// A task's loop over chunks, which stands in for its loop over steps. Its gradient computes each
/// chunk again.
class ChunkLoop {
 public:
  /// `length` divides the steps.
  ChunkLoop(Scan over_steps, int64_t length);

  /// Has `record` fill the body, and returns the stacks of what it returns.
  Values emit(const std::function<Values()>& record);
  /// A value of the step that no carry feeds, with a row for each step of the chunk.
  Value matrix(Value x, int64_t columns);

  Scan steps;
  Scan chunks;

 private:
  Value at_each_step(Value x);

  int64_t length_;
  ValueMap all_;
};

}  // namespace lmc
