// Gives a line of text one of the labels that it was trained on.
#pragma once

#include <memory>

#include "tools/training/tasks/task.h"

namespace lmc {

std::unique_ptr<Task> open_classify_task(Model& model, const RunFlags& flags);
void eval_classifier(Model model, const EvalFlags& flags, Caller& caller);
void predict_classifier(Model model, const PredictFlags& flags, Caller& caller);

}  // namespace lmc
