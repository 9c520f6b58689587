// Trains any graph on named tensors from safetensors files.
#pragma once

#include <memory>

#include "tools/training/tasks/task.h"

namespace lmc {

std::unique_ptr<Task> open_tensor_task(Model& model, const RunFlags& flags);
void eval_graph(Model model, const EvalFlags& flags, Caller& caller);
/// Only says what to use instead.
void predict_graph(Model model, const PredictFlags& flags, Caller& caller);

}  // namespace lmc
