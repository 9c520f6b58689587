#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "compiler/onnx/schema.h"

namespace lmc::onnx {

/// What an exporter's names and notes tell about the model that a file was made from.
///
/// PyTorch's exporters fold a transposed or reordered parameter into an initializer with a made-up
/// name, once for each use. They then store equal initializers once, whether or not these were one
/// parameter. The TorchScript one reaches the others through Identity, and dynamo reads the
/// survivor directly.
class Provenance {
 public:
  /// `bytes` is the file, which holds notes that `model` may have no field for.
  Provenance(const proto::ModelProto& model, std::string_view bytes);

  bool is_pytorch() const { return is_pytorch_; }
  /// Whether nodes that name one initializer may have had a parameter each.
  bool merges_equal_values() const { return merges_equal_values_; }
  /// Whether `is_constant` knows every buffer.
  bool marks_buffers() const { return !parameters_.empty(); }

  bool is_parameter(const std::string& name) const { return parameters_.contains(name); }
  bool is_constant(const std::string& initializer) const;
  /// The parameters that a tensor is or was folded from. Empty if the file does not say.
  std::string origin(const std::string& tensor) const;
  /// The module whose call wrote the node: the same for each of its calls.
  std::optional<std::string> module_of(const proto::NodeProto& node) const;

  /// Whether the module has no parameter, and a buffer that was folded or merged into another
  /// tensor.
  bool lacks_only_buffers(const std::string& module) const;
  // These two are 0 unless the file lists the parameters.
  int64_t parameter_count(const std::string& module) const;
  /// Of those, the ones that were folded or merged, and so have no initializer of their name.
  int64_t missing_count(const std::string& module) const;

 private:
  void read_node_names(const proto::GraphProto& graph);
  void read_notes(std::string_view bytes);
  void read_signature(const std::string& signature);
  void count_parameters(const proto::GraphProto& graph);

  bool is_pytorch_;
  bool is_lmc_;
  bool merges_equal_values_;
  std::map<std::string, std::string> modules_;  // by the node's name
  std::set<std::string> parameters_;
  std::set<std::string> constants_;
  std::map<std::string, std::string> folded_from_;
  std::multiset<std::string> owners_;  // a module for each parameter
  std::multiset<std::string> owners_of_missing_;
  std::set<std::string> owners_of_missing_buffers_;
};

/// "encoder.norm" for "encoder.norm.weight", and empty for a name with no dot.
std::string parent_of(const std::string& name);

}  // namespace lmc::onnx
