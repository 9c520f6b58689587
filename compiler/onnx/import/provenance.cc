#include "compiler/onnx/import/provenance.h"

#include <algorithm>
#include <sstream>
#include <vector>

#include "compiler/onnx/notes.pb.h"
#include "support/format.h"

namespace lmc::onnx {
namespace {

constexpr std::string_view kSignatureKey = "pkg.torch.export.ExportedProgram.graph_signature";
constexpr std::string_view kScopesKey = "pkg.torch.onnx.name_scopes";
constexpr std::string_view kFoldedKey = "pkg.onnxscript.optimizer.folded_from";

template <class Part>
std::string note(const Part& part, std::string_view key) {
  const auto found = std::ranges::find(part.notes(), key, &notes::Note::key);
  return found == part.notes().end() ? "" : found->value();
}

/// The strings in a text such as `['', 'rnn', 'lstm']`.
std::vector<std::string> quoted_in(const std::string& text) {
  std::istringstream stream(text);
  std::vector<std::string> strings;
  for (std::string piece; std::getline(stream, piece, '\'') && std::getline(stream, piece, '\'');) {
    strings.push_back(piece);
  }
  return strings;
}

/// "rnn" for "rnn_12". Any other name stays as it is.
std::string without_number(const std::string& name) {
  const size_t last = name.find_last_not_of("0123456789");
  const bool has_number = last != std::string::npos && last + 1 < name.size() && name[last] == '_';
  return has_number ? name.substr(0, last) : name;
}

bool is_made_up(const std::string& name) {
  const std::string stem = without_number(name);
  return name.starts_with("onnx::") || name.starts_with('/') || stem == "val" || stem == "_v" ||
         name.find_first_not_of("0123456789") == std::string::npos;
}

bool is_named_by_dynamo(const proto::NodeProto& node) { return node.name().starts_with("node_"); }

}  // namespace

std::string parent_of(const std::string& name) {
  const size_t dot = name.rfind('.');
  return dot == std::string::npos ? "" : name.substr(0, dot);
}

Provenance::Provenance(const proto::ModelProto& model, std::string_view bytes)
    : is_pytorch_(model.producer_name() == "pytorch"),
      is_lmc_(model.producer_name() == "lmc"),
      merges_equal_values_(model.producer_name() == "tf2onnx") {
  if (!is_pytorch_) return;
  merges_equal_values_ = std::ranges::any_of(model.graph().node(), is_named_by_dynamo);
  if (!merges_equal_values_) {
    read_node_names(model.graph());
    return;
  }
  read_notes(bytes);
  count_parameters(model.graph());
}

bool Provenance::is_constant(const std::string& initializer) const {
  return constants_.contains(initializer) || (is_lmc_ && initializer.starts_with("constant."));
}

std::string Provenance::origin(const std::string& tensor) const {
  if (const auto found = folded_from_.find(tensor); found != folded_from_.end()) {
    return found->second;
  }
  return is_pytorch_ && is_made_up(tensor) ? "" : tensor;
}

std::optional<std::string> Provenance::module_of(const proto::NodeProto& node) const {
  const auto found = modules_.find(node.name());
  return found == modules_.end() ? std::nullopt : std::optional(found->second);
}

bool Provenance::lacks_only_buffers(const std::string& module) const {
  return !owners_.contains(module) && owners_of_missing_buffers_.contains(module);
}

int64_t Provenance::parameter_count(const std::string& module) const {
  return static_cast<int64_t>(owners_.count(module));
}

int64_t Provenance::missing_count(const std::string& module) const {
  return static_cast<int64_t>(owners_of_missing_.count(module));
}

// TorchScript writes "/encoder/rnn/LSTM", and for that module's next call "/encoder/rnn_1/LSTM".
void Provenance::read_node_names(const proto::GraphProto& graph) {
  std::set<std::string> called;
  for (const proto::NodeProto& node : graph.node()) {
    if (!node.name().starts_with('/')) continue;
    const std::string call = node.name().substr(0, node.name().rfind('/'));
    const std::string first_call = without_number(call);
    modules_[node.name()] = *called.insert(called.contains(first_call) ? first_call : call).first;
  }
}

void Provenance::read_notes(std::string_view bytes) {
  notes::Model model;
  if (!model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return;
  read_signature(note(model.graph(), kSignatureKey));
  if (parameters_.empty() && constants_.empty()) return;
  for (const notes::Node& node : model.graph().nodes()) {
    // The modules from the outermost inwards, and then the operator.
    const std::vector<std::string> scopes = quoted_in(note(node, kScopesKey));
    if (scopes.size() >= 2) modules_[node.name()] = scopes[scopes.size() - 2];
  }
  for (const notes::Value& value : model.graph().values()) {
    std::vector<std::string> sources = quoted_in(note(value, kFoldedKey));
    if (sources.empty() || parameters_.contains(value.name())) continue;
    std::erase_if(sources, [this](const std::string& name) { return !parameters_.contains(name); });
    if (sources.empty()) constants_.insert(value.name());
    folded_from_[value.name()] = join(sources, " ");
  }
}

// Its lines are such as `p_rnn_bias: PARAMETER target='rnn.bias'`.
void Provenance::read_signature(const std::string& signature) {
  std::istringstream lines(signature);
  for (std::string line; std::getline(lines, line);) {
    const std::vector<std::string> targets = quoted_in(line);
    if (targets.empty()) continue;
    const auto says = [&line](const char* kind) { return line.find(kind) != std::string::npos; };
    if (says("PARAMETER")) parameters_.insert(targets.front());
    if (says("BUFFER") || says("CONSTANT_TENSOR")) constants_.insert(targets.front());
  }
}

// A container, such as a list of parameters, is never called: its parameters count as its owner's.
void Provenance::count_parameters(const proto::GraphProto& graph) {
  std::set<std::string> called;
  for (const auto& [node, module] : modules_) called.insert(module);
  std::set<std::string> stored;
  for (const proto::TensorProto& tensor : graph.initializer()) stored.insert(tensor.name());
  for (const std::string& parameter : parameters_) {
    std::string owner = parent_of(parameter);
    while (!owner.empty() && !called.contains(owner)) owner = parent_of(owner);
    owners_.insert(owner);
    if (!stored.contains(parameter)) owners_of_missing_.insert(owner);
  }
  for (const std::string& buffer : constants_) {
    if (!stored.contains(buffer) && !folded_from_.contains(buffer)) {
      owners_of_missing_buffers_.insert(parent_of(buffer));
    }
  }
}

}  // namespace lmc::onnx
