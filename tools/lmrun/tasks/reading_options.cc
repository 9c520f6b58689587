#include "tools/lmrun/tasks/reading_options.h"

#include <optional>

#include "models/settings.h"
#include "tools/common/compile_model.h"
#include "tools/common/run_tool.h"

namespace lmc {
namespace {

constexpr const char* kDataRulesProperty = "data_rules";

std::optional<models::Family> family_that_reads_tables(const Model& model) {
  if (model.property("task") == "forecaster") return models::Family::kForecaster;
  if (model.property("task") == "classifier") return models::Family::kClassifier;
  return std::nullopt;
}

}  // namespace

void refuse_options(std::string_view reason,
                    std::initializer_list<std::pair<std::string_view, bool>> options) {
  for (const auto& [name, is_given] : options) {
    if (is_given) throw UsageError("{} would have no effect: {}", name, reason);
  }
}

std::filesystem::path only_file(const RunFlags& flags, const std::string& text) {
  const bool has_other = !text.empty() || !flags.test.empty();
  refuse_options("this command reads one file", {{"--train", !flags.train.empty()},
                                                 {"--valid", !flags.valid.empty()},
                                                 {"--test", !flags.test.empty() && !text.empty()},
                                                 {"--data", !flags.data.empty() && has_other}});
  return file_to_read(flags, text);
}

RunFlags with_dimension_of_data(RunFlags flags, const std::string& name, int64_t extent) {
  const int64_t given = flags.dimensions.emplace(name, extent).first->second;
  if (given == extent) return flags;
  throw Error("--dim {}={} was given, but the data makes it {}", name, given, extent);
}

void apply_reading_settings(Model& model, const std::vector<std::string>& pairs) {
  if (pairs.empty()) return;
  const std::optional<models::Family> family = family_that_reads_tables(model);
  refuse_options("here it says how a forecaster or a classifier reads its file",
                 {{"--set", !family}});
  const models::Settings settings = models::parse_settings(pairs);
  models::with_settings({.family = *family}, settings);  // which checks the keys and their values
  if (!model.module) model.module = model_of_plan(*model.plan, model.path.string());
  for (const auto& [key, value] : settings) {
    refuse_options("a trained model takes only the keys that say how a file is read",
                   {{"--set " + key, !models::is_reading_key(key)}});
    model.module->properties[key] = value;
  }
}

void note_data_rules(Model& model) {
  if (family_that_reads_tables(model)) model.module->properties.emplace(kDataRulesProperty, "2");
}

bool began_in_format_1(const Model& model) { return !model.property(kDataRulesProperty); }

}  // namespace lmc
