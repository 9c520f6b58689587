#include "tools/training/tasks/reading_options.h"

#include <optional>

#include "models/settings.h"
#include "tools/common/failures.h"
#include "tools/compiling/plan/compile_model.h"

namespace lmc {
namespace {

constexpr const char* kDataRulesProperty = "data_rules";

std::optional<models::Family> family_that_reads_tables(const Model& model) {
  if (model.property("task") == "forecaster") return models::Family::kForecaster;
  if (model.property("task") == "classifier") return models::Family::kClassifier;
  return std::nullopt;
}

}  // namespace

RunFlags with_dimension_of_data(RunFlags flags, const std::string& name, int64_t extent) {
  const int64_t given = flags.dimensions.emplace(name, extent).first->second;
  if (given == extent) return flags;
  throw Error("--dim {}={} was given, but the data makes it {}", name, given, extent);
}

void apply_reading_settings(Model& model, const std::vector<std::string>& pairs) {
  if (pairs.empty()) return;
  const std::optional<models::Family> family = family_that_reads_tables(model);
  if (!family) throw UsageError("--set has no effect: here it is for a forecaster or a classifier");
  const models::Settings settings = models::parse_settings(pairs);
  models::with_settings({.family = *family}, settings);  // which checks the keys and their values
  if (!model.module) model.module = model_of_plan(*model.plan, model.path.string());
  for (const auto& [key, value] : settings) {
    if (!models::is_reading_key(key)) {
      throw UsageError(
          "--set {} has no effect: a trained model takes only the keys that say how a file is read",
          key);
    }
    model.module->properties[key] = value;
  }
}

void note_data_rules(Model& model) {
  if (family_that_reads_tables(model)) model.module->properties.emplace(kDataRulesProperty, "2");
}

bool began_in_format_1(const Model& model) { return !model.property(kDataRulesProperty); }

}  // namespace lmc
