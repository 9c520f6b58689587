#include "tools/training/tasks/task.h"

#include <algorithm>
#include <utility>

#include "support/files.h"
#include "support/format.h"
#include "tools/compiling/model/unused_options.h"
#include "tools/training/session/launch.h"
#include "tools/training/tasks/classify/classify_task.h"
#include "tools/training/tasks/examples.h"
#include "tools/training/tasks/forecast/forecast_task.h"
#include "tools/training/tasks/graph/tensor_task.h"
#include "tools/training/tasks/language/language_task.h"
#include "tools/training/tasks/reading_options.h"

namespace lmc {
namespace {

struct TaskKind {
  std::string_view name;  ///< the model's property `task`
  std::unique_ptr<Task> (*open)(Model&, const RunFlags&);
  void (*eval)(Model, const EvalFlags&);
  void (*predict)(Model, const PredictFlags&);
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

void eval(const EvalFlags& flags) {
  Model model = Model::open(flags);
  apply_reading_settings(model, flags.settings);
  const TaskKind& kind = kind_of(model);
  if (!is_language_model(model)) refuse_second_source(flags);
  if (!world().is_alone() && !is_language_model(model)) {
    world().require_same(read_file(file_to_read(flags, flags.text)), "data");
  }
  kind.eval(std::move(model), flags);
}

void predict(const PredictFlags& flags) {
  Model model = Model::open(flags);
  apply_reading_settings(model, flags.settings);
  const TaskKind& kind = kind_of(model);
  if (!is_language_model(model)) refuse_second_source(flags);
  kind.predict(std::move(model), flags);
}

std::string to_text(const Figures& figures) {
  std::vector<std::string> parts;
  std::string aside;
  for (const auto& [name, value] : figures) {
    if (is_baseline(name)) {
      aside = strf(" (baseline {:.5g})", value);
    } else if (name != "loss" || figures.size() == 1) {
      parts.push_back(strf("{} {:.5g}", name, value));
    }
  }
  return join(parts, ", ") + aside;
}

}  // namespace lmc
