// Forecasts a column of a CSV file from a window of the rows before it.
#pragma once

#include <memory>

#include "tools/training/tasks/task.h"

namespace lmc {

std::unique_ptr<Task> open_forecast_task(Model& model, const RunFlags& flags);
void eval_forecaster(Model model, const EvalFlags& flags, Caller& caller);
void predict_forecaster(Model model, const PredictFlags& flags, Caller& caller);

}  // namespace lmc
