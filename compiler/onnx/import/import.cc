#include "compiler/onnx/import.h"

#include <limits>

#include "compiler/ir/rewrite.h"
#include "compiler/onnx/import/interface.h"
#include "compiler/onnx/import/scope.h"
#include "compiler/onnx/import/sharing.h"
#include "compiler/onnx/import/survey.h"
#include "compiler/onnx/schema.h"
#include "support/error.h"

namespace lmc::onnx {
namespace {

constexpr int64_t kOldestOpset = 7;
constexpr int64_t kNewestOpset = 29;
/// Each costs another reading of the graph.
constexpr int kMaxEquations = 256;

proto::ModelProto parse(std::string_view bytes) {
  if (bytes.size() > size_t{std::numeric_limits<int>::max()}) {
    throw Error("it is over protobuf's limit of 2 GiB: save its weights as external data");
  }
  if (bytes.starts_with("PK\3\4")) throw Error("it is a zip archive, as torch.save writes");
  if (bytes.starts_with("version https://git-lfs")) {
    throw Error("it is a Git LFS pointer: fetch the file with `git lfs pull`");
  }
  proto::ModelProto model;
  if (!model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) || !model.has_graph()) {
    throw Error("it is not an ONNX model, or it is damaged");
  }
  if (model.graph().output_size() == 0) throw Error("its graph has no output");
  return model;
}

int64_t opset_of(const proto::ModelProto& model) {
  for (const proto::OperatorSetIdProto& opset : model.opset_import()) {
    if (!is_standard_domain(opset.domain())) continue;
    if (opset.version() >= kOldestOpset && opset.version() <= kNewestOpset) return opset.version();
    throw Error("it has opset {}, and lmc reads {} to {}", opset.version(), kOldestOpset,
                kNewestOpset);
  }
  throw Error("it names no version of the standard operators");
}

/// The dimension that is to be named `batch`, if there is one.
std::string find_batch(const Recorder& recorder, const Module& module) {
  if (!recorder.batch() || module.dimensions.contains(Interface::kBatch)) return "";
  const std::string name = to_string(*recorder.batch());
  return module.dimensions.contains(name) ? name : "";
}

/// Reads the graph anew after each equation that it shows, and once more to name the batch.
Imported record(const proto::ModelProto& model, const Provenance& provenance, TensorReader& tensors,
                const ImportOptions& options) {
  const int64_t opset = opset_of(model);
  require_supported(model.graph());
  const Interface interface(model.graph(), options);
  const Mentions mentions =
      find_parameters(find_readings(model.graph(), tensors), provenance, options.equal_weights);
  Equations equations;
  std::string batch;
  for (int attempt = 0; attempt <= kMaxEquations; ++attempt) {
    try {
      Recorder recorder(equations);
      const Context context{opset, mentions, tensors, recorder};
      Scope scope(context);
      const InsertionPoint inside(recorder.forward().body);
      interface.record(scope, batch);
      Imported imported = recorder.finish();
      if (!options.names_batch || !batch.empty()) return imported;
      batch = find_batch(recorder, imported.module);
      if (batch.empty()) return imported;
      equations.clear();
    } catch (const Equation& equation) {
      equations[equation.dimension] = equation;
    }
  }
  throw Error("it has over {} dynamic axes that must equal another: give such axes one name",
              kMaxEquations);
}

}  // namespace

Imported import_model(std::string_view bytes, const std::filesystem::path& path,
                      const ImportOptions& options) try {
  const proto::ModelProto model = parse(bytes);
  TensorReader tensors(path.parent_path());
  return record(model, Provenance(model, bytes), tensors, options);
} catch (const Error& flaw) {
  throw Error("cannot import {}: {}", path, flaw.what());
}

}  // namespace lmc::onnx
