#pragma once

#include <memory>

#include "tools/training/tasks/task.h"

namespace lmc {

/// Predicts each next token of a text, which it cuts into `batch` runs and walks in windows.
std::unique_ptr<Task> open_language_task(Model& model, const RunFlags& flags);
void eval_language_model(Model model, const EvalFlags& flags, Caller& caller);
void predict_language_model(Model model, const PredictFlags& flags, Caller& caller);

}  // namespace lmc
