#include "tools/compiling/plan/make_c.h"

#include <algorithm>

#include "compiler/driver/compile_to_c.h"
#include "runtime/core/dtype.h"
#include "support/error.h"
#include "support/files.h"
#include "tools/compiling/model/unused_options.h"
#include "tools/compiling/model/value_dimensions.h"
#include "tools/compiling/plan/compile_model.h"
#include "tools/compiling/plan/inference.h"
#include "tools/compiling/plan/unbound_axes.h"

namespace lmc {
namespace {

/// Those that were named, or else all that infer.
std::vector<std::string> choose_entries(const Model& model, std::vector<std::string> entries) {
  const Module& module = *model.module;
  for (const std::string& name : entries) module.function(name);  // refuses an unknown one
  if (entries.empty()) entries = inference_entries(model, {});
  std::erase_if(entries, [&](const std::string& name) {
    return is_dimension_function(module.function(name));
  });
  for (const std::string& name : entries) {
    const auto checks = [&](const Function& function) { return checks_inputs_of(function, name); };
    if (std::ranges::none_of(module.functions, checks)) continue;
    throw Error(
        "the C has fixed shapes, but the values of the inputs of @{} decide or limit some\n"
        "  to fix: make those values constants of the model",
        name);
  }
  return entries;
}

c::Weights weights_of(const Model& model, std::string_view file) {
  c::Weights weights;
  if (model.weights.empty()) return weights;
  for (const runtime::StoredTensor& stored : model.parse_weights(file)) {
    const DType dtype = model.module->global(stored.name).type.dtype;
    const auto wanted = static_cast<lmc_dtype>(dtype);
    if (stored.dtype != wanted && !(runtime::is_float(stored.dtype) && is_float(dtype))) {
      throw Error("{} does not fit {}: its '{}' is {}, but the model's is {}", model.weights,
                  model.path, stored.name, runtime::name_of(stored.dtype), dtype);
    }
    const int64_t count = product(stored.shape);
    std::string& bytes = weights[stored.name];
    bytes.resize(count * byte_size(dtype));
    runtime::convert(stored.data.data(), stored.dtype, bytes.data(), wanted, count);
  }
  return weights;
}

}  // namespace

std::filesystem::path header_of(std::filesystem::path source) {
  return source.replace_extension(".h");
}

c::Files make_c(Model model, const PlanRequest& request) {
  const CompileFlags& flags = request.flags;
  const std::filesystem::path source = request.output;
  refuse_unused(flags,
                {"--target", "--precision", "--scan", "--memory-budget", "--rank", "--tune",
                 "--stateless", "--explain", "--save-source"},
                "--emit c makes no plan, but one source for every processor");
  if (source.extension() != ".c") throw Error("--emit c needs -o NAME.c, not '{}'", source);
  if (model.plan) throw Error("{} is already a plan: give the model it came from", model.path);
  if (!model.has_weights() &&
      std::ranges::count(model.module->globals, Global::Kind::kParameter, &Global::kind) > 0) {
    throw Error("--emit c needs weights: give a folder that has them, or --weights FILE");
  }
  refuse_unused_data(model, flags);
  model.learn_vocabulary(flags);
  model.require_spared(source, "the source");
  model.require_spared(header_of(source), "the header");

  const std::string file = model.weights.empty() ? "" : read_file(model.weights);
  bind_dimensions(model, flags, file);
  model.check_vocabulary_size();
  keep_entry_points(*model.module, choose_entries(model, request.entries));
  note_unbound_axes(*model.module, request, "the C");
  const c::Weights weights = weights_of(model, file);
  return compile_to_c(*std::move(model.module), weights, source.stem());
}

}  // namespace lmc
