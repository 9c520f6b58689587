// The commands that each kind of model answers in its own way.
#pragma once

#include <memory>

#include "tools/training/tasks/task.h"

namespace lmc {

/// Reads the data that the flags name, and gives the model its vocabulary and dimensions. What else
/// it must remember goes into the properties of its module, which it needs even if it is a plan.
std::unique_ptr<Task> open_task(Model& model, const TrainFlags& flags);

/// `lmrun eval` and `lmrun predict`, which print their results.
void eval(const EvalFlags& flags, Caller& caller);
void predict(const PredictFlags& flags, Caller& caller);

}  // namespace lmc
