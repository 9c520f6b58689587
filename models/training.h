// The part of a model that lmrun trains by. docs/training.md gives the contract.
#pragma once

#include <functional>
#include <string>

#include "compiler/builder/builder.h"
#include "models/recipe.h"
#include "models/roles.h"

namespace lmc::models {

/// What one batch gives: two scalars.
struct Objective {
  Value minimized;
  Value loss;  ///< what the run reports: a mean, without penalties
};

/// Records `train_step`, which minimises the objective with the recipe's optimizer, and as the
/// recipe needs them `apply_gradients` and `swap_averages`. Notes the schedule in the properties.
/// `roles` are those that the model has declared.
void record_training(Builder& model, const Recipe& recipe,
                     const std::function<Objective(EntryPoint&)>& objective,
                     const Roles& roles = {});

/// Adds to the state of that name, and returns the new sum. It is f64, to lose no digits.
Value add_to_loss_sum(EntryPoint& entry, const std::string& name, Value loss);

/// Makes `loss` the output of a training step, and keeps the sum and count that lmrun watches.
void report_training_loss(EntryPoint& entry, Value loss, const Roles& roles = {});

}  // namespace lmc::models
