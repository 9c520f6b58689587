#include "tools/compiling/plan/make_plan.h"

#include <algorithm>

#include "compiler/formats/model_file.h"
#include "support/error.h"
#include "support/files.h"
#include "tools/common/console.h"
#include "tools/compiling/model/unused_options.h"
#include "tools/compiling/model/value_dimensions.h"
#include "tools/compiling/plan/compile_model.h"
#include "tools/compiling/plan/inference.h"
#include "tools/compiling/plan/round_weights.h"
#include "tools/compiling/plan/tune.h"
#include "tools/compiling/plan/unbound_axes.h"

namespace lmc {
namespace {

namespace fs = std::filesystem;

void save_sources(const fs::path& folder, const std::vector<GeneratedSource>& sources) {
  create_folder(folder);
  for (const GeneratedSource& source : sources) {
    write_file(folder / source.name, source.text);
    if (!source.log.empty()) write_file(folder / (source.name + ".log"), source.log);
  }
}

/// A plan's shapes are fixed, so the user must choose those that an input's values decide.
void require_chosen_shapes(const Module& module, const std::string& entry, const Bindings& chosen) {
  const auto sizes =
      std::ranges::find(module.functions, dimension_function_of(entry), &Function::name);
  if (sizes == module.functions.end() || sizes->body.arguments().empty()) return;
  std::vector<std::string> inputs;
  for (const Value input : sizes->body.arguments()) inputs.push_back(strf("'{}'", input.name()));
  std::vector<std::string> open = sizes->output_names;
  std::erase_if(open, [&](const std::string& name) {
    return !module.dimensions.contains(name) || chosen.contains(name);
  });
  if (!open.empty()) {
    throw Error(
        "a plan has fixed shapes, but in @{} the values of {} decide {}\n"
        "  to fix: make those values constants of the model, or give the model to `lmrun call`,\n"
        "          or give each of those dimensions with --dim, for a plan that suits those alone",
        entry, join(inputs, ", "), join(open, ", "));
  }
  print_note(strf("@{} takes only values of {} that give these shapes, and each call checks them",
                  entry, join(inputs, ", ")));
}

}  // namespace

MadePlan make_plan(Model model, const PlanRequest& request) {
  const CompileFlags& flags = request.flags;
  const std::vector<std::string>& entries = request.entries;
  if (model.plan) throw Error("{} is already a plan: give the model it came from", model.path);
  // Without weights, a vocabulary that comes from --data only sets a size, and the plan can train
  // on any text that has it.
  const bool carries_vocabulary = model.vocabulary || model.has_weights();
  refuse_unused_data(model, flags);
  model.learn_vocabulary(flags);
  model.require_spared(request.output, "the plan");

  const std::string weights = model.weights.empty() ? "" : read_file(model.weights);
  bind_dimensions(model, flags, weights);
  model.check_vocabulary_size();
  const std::string vocabulary =
      carries_vocabulary && model.vocabulary ? model.vocabulary->to_text() : "";

  keep_tokenization(*model.module, flags);
  for (const std::string& name : entries) model.module->function(name);  // refuses an unknown one
  std::vector<std::string> kept =
      request.is_for_inference ? inference_entries(model, entries) : entries;
  for (const std::string& name : entries) kept.push_back(dimension_function_of(name));
  if (!kept.empty()) keep_entry_points(*model.module, kept);
  for (const Function& function : model.module->functions) {
    require_chosen_shapes(*model.module, function.name, flags.dimensions);
  }
  note_unbound_axes(*model.module, request, "the plan");

  CompileOptions options = choose_options(flags, *model.module);
  options.takes_strided_views = true;
  options.is_stateless = request.is_stateless;
  options.bounds = request.bounds;
  options.later = {request.later.begin(), request.later.end()};
  if (request.is_stateless) options.memory_budget = flags.memory_budget;
  if (request.tunes) {
    const std::string recorded = write_model(*model.module);
    options = tune(options, [&](const CompileOptions& trial) {
      return compile(read_model(recorded, model.path.string()), trial);
    });
  }
  Compilation compilation = compile_model(*std::move(model.module), options, {weights, vocabulary});
  if (options.precision == Precision::kInt8 && !weights.empty()) {
    compilation.plan = with_rounded_weights(std::move(compilation.plan));
  }
  return {std::move(compilation), options};
}

void deliver(const Compilation& compilation, const PlanRequest& request) {
  if (!request.source_folder.empty()) save_sources(request.source_folder, compilation.sources);
  if (!request.output.empty()) write_file(request.output, compilation.plan);
  if (request.explain) print_result(compilation.explanation);
}

}  // namespace lmc
