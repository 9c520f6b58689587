#pragma once

#include "compiler/ir/module.h"
#include "models/settings.h"

namespace lmc::models {

enum class Loss {
  kMeanSquare,    ///< `target` has the output's type
  kCrossEntropy,  ///< the output scores [..., classes], and `target` is ids [...]
};

/// Adds the entry point `fit`, which takes the inputs of `forward` and `target`, and gives as
/// `loss` the mean loss of one of its outputs.
Module add_loss(Module graph, Loss loss, const std::string& output);

/// Notes parameters that may be buffers, so that `make_trainable` needs the setting `freeze`.
void note_possible_buffers(Module& graph, const std::vector<std::string>& names);

/// Adds what lmrun needs to train a graph that a user recorded.
///
/// If it has no `train_step`, one is made from the entry point with the scalar output `loss` and
/// the optimizer that the settings name. If it has its own, the settings can change only the
/// schedule. Without a `validate`, a copy of the same loss serves, and stores nothing.
Module make_trainable(Module graph, const Settings& settings);

}  // namespace lmc::models
