#include "compiler/onnx/import.h"

#include <algorithm>
#include <array>
#include <functional>

#include "compiler/formats/model_file.h"
#include "compiler/ir/names.h"
#include "models/own_graph.h"
#include "models/roles.h"
#include "runtime/core/safetensors.h"
#include "support/error.h"
#include "support/files.h"
#include "tools/common/console.h"
#include "tools/compiling/model/folder_lock.h"
#include "tools/compiling/model/imported_model.h"
#include "tools/compiling/model/model.h"
#include "tools/compiling/model/value_dimensions.h"
#include "tools/lmc/commands.h"
#include "tools/lmc/import_options.h"

namespace lmc {
namespace {

namespace fs = std::filesystem;

/// What a model folder may hold besides the model and its weights.
constexpr std::array kOtherFiles{kCheckpointFile, kBestFile,    kBestEpochFile,
                                 kVocabularyFile, kMetricsFile, kCurvesFile};

std::string to_safetensors(const onnx::Weights& weights) {
  std::vector<runtime::StoredTensor> tensors;
  for (const auto& [name, data] : weights) {
    tensors.push_back({name, static_cast<lmc_dtype>(data.dtype), data.extents, data.bytes});
  }
  // With the widest type first, each tensor is aligned for a reader that maps the file.
  std::ranges::stable_sort(tensors, std::greater(), [](const runtime::StoredTensor& tensor) {
    return byte_size(static_cast<DType>(tensor.dtype));
  });
  return runtime::write_safetensors(tensors);
}

std::string describe(const Module& module) {
  const Function& function = module.function("forward");
  std::string text;
  for (const Value input : function.body.arguments()) {
    text += strf("input  {}: {}\n", input.name(), input.type());
  }
  for (size_t i = 0; i < function.output_names.size(); ++i) {
    text += strf("output {}: {}\n", function.output_names[i], function.body.yields[i].type());
  }
  for (const Global& global : module.globals) {
    if (global.kind != Global::Kind::kState) continue;
    text += strf("state  {}: {}\n", global.name, global.type);
  }
  return text;
}

void list_trained(const Module& module) {
  const models::Roles roles(module.properties);
  std::string text;
  for (const Global& global : module.globals) {
    if (roles.of(global.name) == models::Role::kConstant) continue;
    text += strf("trains {}: {}\n", global.name, global.type);
  }
  print_result(text);
  print_note("to keep any as it is, give `lmrun train` --set freeze=NAME,NAME");
}

/// Every batch runs on one plan.
void require_fixed_shapes(const Module& module) {
  for (const Function& function : module.functions) {
    if (!is_dimension_function(function) || function.body.arguments().empty()) continue;
    throw Error("the model cannot be trained, since the values of its input '{}' decide a shape",
                function.body.arguments().front().name());
  }
}

/// They belong to the model that is replaced, whose run `--resume` would go on with.
void remove_other_files(const fs::path& folder) {
  for (const std::string_view name : kOtherFiles) {
    std::error_code error;
    if (remove(folder / name, error)) print_note(strf("removed the earlier model's {}", name));
    if (error) throw Error("cannot remove {}: {}", folder / name, error.message());
  }
}

}  // namespace

void ImportCommand::run() const {
  const onnx::ImportOptions options = options_of(*this);
  const fs::path folder = output;
  std::error_code error;
  bool replaces = false;
  for (const std::string_view name : {kModelFile, kWeightsFile, kBestFile}) {
    replaces |= exists(folder / name, error);
    if (overwrites || !replaces) continue;
    throw Error("{} already has a {}: choose another folder, or add --overwrite", folder, name);
  }

  onnx::Imported imported = onnx::import_model(read_file(file), file, options);
  imported.module.properties[kImportedProperty] = "onnx";
  if (!loss.empty()) {
    require_fixed_shapes(imported.module);
    models::note_possible_buffers(imported.module, imported.possible_buffers);
    const Function& forward = imported.module.function("forward");
    const std::string scored = loss_output.empty() ? forward.output_names.front() : loss_output;
    const auto kind = loss == "mse" ? models::Loss::kMeanSquare : models::Loss::kCrossEntropy;
    imported.module = models::add_loss(std::move(imported.module), kind, scored);
  }
  const std::string model = write_model(imported.module);
  const std::string weights = to_safetensors(imported.weights);

  create_folder(folder);
  const FolderLock lock(folder);
  write_file(folder / kWeightsFile, weights);
  write_file(folder / kModelFile, model);
  if (replaces) remove_other_files(folder);
  for (const auto& [name, safe] : imported.renamed) {
    print_note(strf("{} is now named '{}': a name holds only letters, digits and _ . / : -",
                    quote(name), safe));
  }
  for (const std::string& name : imported.widened) {
    print_note(strf("'{}' is now i32, since lmc has no integers of 8 or 16 bits", name));
  }
  print_result(describe(imported.module));
  if (!loss.empty()) list_trained(imported.module);
  print_note(strf("wrote {}, with {} of weights", folder, byte_count(std::ssize(weights))));
}

}  // namespace lmc
