#include "tools/training/tasks/task_kinds.h"

#include <algorithm>
#include <utility>

#include "tools/training/tasks/classify/classify_task.h"
#include "tools/training/tasks/forecast/forecast_task.h"
#include "tools/training/tasks/graph/tensor_task.h"
#include "tools/training/tasks/language/language_task.h"
#include "tools/training/tasks/reading_options.h"

namespace lmc {
namespace {

struct TaskKind {
  std::string_view name;  ///< the model's property `task`
  std::unique_ptr<Task> (*open)(Model&, const RunFlags&);
  void (*eval)(Model, const EvalFlags&, Caller&);
  void (*predict)(Model, const PredictFlags&, Caller&);
};

constexpr TaskKind kNamedTasks[] = {
    {"language-model", open_language_task, eval_language_model, predict_language_model},
    {"forecaster", open_forecast_task, eval_forecaster, predict_forecaster},
    {"classifier", open_classify_task, eval_classifier, predict_classifier},
};
constexpr TaskKind kAnyGraph{"", open_tensor_task, eval_graph, predict_graph};

const TaskKind& kind_of(const Model& model) {
  const auto* found =
      std::ranges::find(kNamedTasks, model.property("task").value_or(""), &TaskKind::name);
  return found == std::end(kNamedTasks) ? kAnyGraph : *found;
}

}  // namespace

std::unique_ptr<Task> open_task(Model& model, const TrainFlags& flags) {
  if (!flags.resume) note_data_rules(model);
  return kind_of(model).open(model, flags);
}

void eval(const EvalFlags& flags, Caller& caller) {
  Model model = Model::open(flags);
  apply_reading_settings(model, flags.settings);
  const TaskKind& kind = kind_of(model);
  kind.eval(std::move(model), flags, caller);
}

void predict(const PredictFlags& flags, Caller& caller) {
  Model model = Model::open(flags);
  apply_reading_settings(model, flags.settings);
  const TaskKind& kind = kind_of(model);
  kind.predict(std::move(model), flags, caller);
}

}  // namespace lmc
