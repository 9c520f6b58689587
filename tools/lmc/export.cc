#include "compiler/onnx/export.h"

#include <algorithm>

#include "compiler/analysis/verify.h"
#include "runtime/core/dtype.h"
#include "runtime/core/safetensors.h"
#include "support/error.h"
#include "support/files.h"
#include "tools/common/console.h"
#include "tools/compiling/model/model_kind.h"
#include "tools/compiling/model/value_dimensions.h"
#include "tools/compiling/plan/compile_model.h"
#include "tools/lmc/commands.h"

namespace lmc {
namespace {

namespace fs = std::filesystem;

/// In the types of the model's parameters, whatever the file's are.
onnx::Weights read_weights(const Model& model, std::string_view content) {
  onnx::Weights weights;
  if (model.weights.empty()) return weights;
  for (const runtime::StoredTensor& tensor : model.parse_weights(content)) {
    onnx::TensorData& data = weights[tensor.name];
    data = {model.module->global(tensor.name).type.dtype, tensor.shape};
    data.bytes.resize(data.type().bytes());
    runtime::convert(tensor.data.data(), tensor.dtype, data.bytes.data(),
                     static_cast<lmc_dtype>(data.dtype), data.size());
  }
  return weights;
}

/// `forward`, unless the model has one entry point alone.
std::string usual_entry(const Module& module) {
  std::vector<std::string> names;
  for (const Function& function : module.functions) {
    if (!is_dimension_function(function)) names.push_back(function.name);
  }
  return names.size() == 1 ? names.front() : "forward";
}

}  // namespace

void ExportCommand::run() const {
  Model model = Model::open(flags);
  if (model.plan) throw Error("{} is a plan: give the model folder it came from", model.path);
  Module& module = *model.module;
  if (!model.has_weights() &&
      std::ranges::count(module.globals, Global::Kind::kParameter, &Global::kind) > 0) {
    throw Error("{} has no weights: give the folder that `lmrun train` wrote, or --weights FILE",
                flags.model);
  }
  const fs::path data_file = follow_links(output).string() + ".data";
  model.require_spared(output, "the ONNX file");
  if (has_external_data) model.require_spared(data_file, "the external data");

  const std::string stored = model.weights.empty() ? "" : read_file(model.weights);
  bind_dimensions(model, flags, stored);
  onnx::ExportOptions options{.entry = entry.empty() ? usual_entry(module) : entry,
                              .exposes_state = exposes_state,
                              .data_file = has_external_data ? data_file.filename() : ""};
  for (const auto& [name, extent] : flags.dimensions) options.fixed.insert(name);
  const onnx::Weights weights = read_weights(model, stored);
  verify_model(module);
  if (options.entry == "forward" &&
      std::ranges::count(module.functions, "forward", &Function::name) == 0) {
    ModelKind::of(model).supply_forward(module);
  }

  const onnx::Exported exported = onnx::export_model(std::move(module), weights, options);
  if (has_external_data) write_file(data_file, exported.data);
  write_file(output, exported.model);
  if (exported.drops_state) {
    print_note("every call starts from the initial state; --state makes it inputs and outputs");
  }
  print_note(strf("wrote @{} to {}{}", options.entry, output,
                  has_external_data ? strf(" and {}", data_file) : ""));
}

}  // namespace lmc
