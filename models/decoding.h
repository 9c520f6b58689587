// The entry points behind `lmrun score` and `lmrun generate`. docs/builder.md lists their tensors.
#pragma once

#include <functional>
#include <string>

#include "compiler/builder/builder.h"

namespace lmc::models {

/// Where a network's states do not simply run on. Either member may be empty.
struct Breaks {
  /// Gives what a state [batch, width] starts a call as, from what the last call left.
  std::function<Value(Value state)> resume;
  /// [steps, batch], true where a row's states are cleared ahead of a step.
  Value resets;
};

/// Records a trained network: ids [steps, batch] -> logits [steps, batch, vocab]. The names of its
/// states start with `prefix`.
using RecordLogits = std::function<Value(EntryPoint& entry, const std::string& prefix, Value ids,
                                         const Breaks& breaks)>;

/// Adds `score`, `beam` and `sample`. The last takes its input from the model's `predict`.
void record_decoding(Builder& model, const Dim& vocab, const RecordLogits& logits);

}  // namespace lmc::models
