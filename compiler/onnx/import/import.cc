#include "compiler/onnx/import.h"

#include <algorithm>
#include <limits>
#include <set>

#include "compiler/analysis/verify.h"
#include "compiler/ir/names.h"
#include "compiler/ir/rewrite.h"
#include "compiler/onnx/element_types.h"
#include "compiler/onnx/import/operators/operators.h"
#include "compiler/onnx/import/safe_names.h"
#include "compiler/onnx/import/scope.h"
#include "compiler/onnx/import/sharing.h"
#include "compiler/onnx/schema.h"
#include "support/error.h"

namespace lmc::onnx {
namespace {

constexpr int64_t kOldestOpset = 7;
constexpr int64_t kNewestOpset = 29;
/// Each costs another reading of the graph.
constexpr int kMaxEquations = 256;
constexpr int kMaxOperands = 4096;
constexpr const char* kBatch = "batch";

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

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
    if (!is_standard(opset.domain())) continue;
    if (opset.version() >= kOldestOpset && opset.version() <= kNewestOpset) return opset.version();
    throw Error("it has opset {}, and lmc reads {} to {}", opset.version(), kOldestOpset,
                kNewestOpset);
  }
  throw Error("it names no version of the standard operators");
}

/// A first look at a graph and those within it.
struct Survey {
  void add(const proto::GraphProto& graph) {
    verify_size(nodes += graph.node_size(), 0);
    require_few(graph.input_size(), graph.output_size());
    for (const proto::NodeProto& node : graph.node()) {
      require_few(node.input_size(), node.output_size());
      if (!is_standard(node.domain())) {
        unsupported.insert(quote(node.domain() + "." + node.op_type()));
      } else if (find_operator(node.op_type()) == nullptr) {
        unsupported.insert(quote(node.op_type()));
      }
      for (const proto::AttributeProto& attribute : node.attribute()) {
        if (attribute.has_g()) add(attribute.g());
      }
    }
  }

  static void require_few(int inputs, int outputs) {
    if (std::max(inputs, outputs) <= kMaxOperands) return;
    throw Error("a graph or a node has more than {} inputs or outputs", kMaxOperands);
  }

  int64_t nodes = 0;
  std::set<std::string> unsupported;
};

class Importer {
 public:
  Importer(const proto::ModelProto& model, const std::filesystem::path& folder)
      : graph_(model.graph()), opset_(opset_of(model)), tensors_(folder) {
    Survey survey;
    survey.add(graph_);
    if (!survey.unsupported.empty()) {
      throw Error("it has operators that lmc does not support: {}", join(survey.unsupported, ", "));
    }
  }

  Imported run(const Provenance& provenance, const ImportOptions& options) {
    mentions_ = find_parameters(find_readings(graph_, tensors_), provenance, options.equal_weights);
    Equations equations;
    for (int attempt = 0; attempt <= kMaxEquations; ++attempt) {
      try {
        Recorder recorder(equations);
        record(recorder);
        Imported imported = recorder.finish();
        if (!options.names_batch || !rename_batch(recorder, imported.module)) return imported;
        equations.clear();
      } catch (const Equation& equation) {
        equations[equation.dimension] = equation;
      }
    }
    throw Error("it has over {} dynamic axes that must equal another: give such axes one name",
                kMaxEquations);
  }

 private:
  /// Whether there is a dimension to rename, in the next attempt.
  bool rename_batch(const Recorder& recorder, const Module& module) {
    if (!batch_.empty() || !recorder.batch() || module.dimensions.contains(kBatch)) return false;
    const std::string name = to_string(*recorder.batch());
    if (module.dimensions.contains(name)) batch_ = name;
    return !batch_.empty();
  }

  void record(Recorder& recorder) {
    const Context context{opset_, mentions_, tensors_, recorder};
    Scope scope(context);
    Function& forward = recorder.forward();
    const InsertionPoint inside(forward.body);

    const std::vector<const proto::ValueInfoProto*> inputs = fed_inputs();
    // These come first, so that no other name takes theirs, and the sound ones first of all.
    for (const bool is_sound : {true, false}) {
      const auto claim = [&](const std::string& name) {
        if (is_valid_name(name) == is_sound) recorder.public_name(name);
      };
      for (const proto::ValueInfoProto* input : inputs) claim(input->name());
      for (const proto::ValueInfoProto& output : graph_.output()) claim(output.name());
    }
    for (const proto::ValueInfoProto* input : inputs) {
      scope.define(input->name(), record_input(recorder, *input));
    }
    const Tensors outputs = scope.record(graph_);
    for (int i = 0; i < graph_.output_size(); ++i) {
      forward.output_names.push_back(recorder.public_name(graph_.output(i).name()));
      forward.body.yields.push_back(recorder.value_of(outputs[i]));
    }
  }

  /// Older exporters list the initializers among the inputs.
  std::vector<const proto::ValueInfoProto*> fed_inputs() const {
    std::set<std::string_view> initializers;
    for (const proto::TensorProto& tensor : graph_.initializer())
      initializers.insert(tensor.name());
    std::vector<const proto::ValueInfoProto*> inputs;
    for (const proto::ValueInfoProto& input : graph_.input()) {
      if (!initializers.contains(input.name())) inputs.push_back(&input);
    }
    return inputs;
  }

  Tensor record_input(Recorder& recorder, const proto::ValueInfoProto& input) const try {
    const proto::TypeProto::Tensor& declared = input.type().tensor_type();
    if (!input.type().has_tensor_type()) throw Error("only tensors are supported");
    if (!declared.has_shape()) throw Error("it has no shape, and lmc needs at least its rank");
    if (declared.shape().dim_size() > kMaxRank) throw Error("it has more than {} axes", kMaxRank);

    const std::string name = recorder.public_name(input.name());
    Type type{to_dtype(declared.elem_type()), {}};
    for (const proto::TensorShapeProto::Dimension& dim : declared.shape().dim()) {
      if (dim.has_dim_value() && dim.dim_value() >= 0) {
        type.shape.emplace_back(dim.dim_value());
        continue;
      }
      const bool has_name = !dim.dim_param().empty() && dim.dim_param() != "?";
      const std::string axis = has_name ? dim.dim_param() : strf("{}_{}", name, type.rank());
      type.shape.push_back(
          recorder.dimensions().of_input(to_identifier(axis) == batch_ ? kBatch : axis));
    }
    const Value value = recorder.forward().body.add_argument(type, name);
    if (!may_decide_shapes(type)) return value;
    Integers elements;
    for (int64_t i = 0; i < type.elements().extent(); ++i) {
      elements.push_back(Integer::element(value, i));
    }
    return {value, elements};
  } catch (const Error& flaw) {
    throw Error("the input {}: {}", quote(input.name()), flaw.what());
  }

  const proto::GraphProto& graph_;
  int64_t opset_;
  TensorReader tensors_;
  Mentions mentions_;
  std::string batch_;  // the dimension that is to have that name
};

}  // namespace

Imported import_model(std::string_view bytes, const std::filesystem::path& path,
                      const ImportOptions& options) try {
  const proto::ModelProto model = parse(bytes);
  return Importer(model, path.parent_path()).run(Provenance(model, bytes), options);
} catch (const Error& flaw) {
  throw Error("cannot import {}: {}", path, flaw.what());
}

}  // namespace lmc::onnx
