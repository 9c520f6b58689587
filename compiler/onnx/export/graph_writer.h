#pragma once

#include <map>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "compiler/onnx/schema.h"
#include "compiler/onnx/tensor_data.h"
#include "compiler/onnx/unique_names.h"

namespace lmc::onnx {

using Names = std::vector<std::string>;

/// Adds nodes to an ONNX graph: the model's own, or a Scan's body. Each function returns the name
/// of what it adds.
class GraphWriter {
 public:
  using Attribute = std::variant<int64_t, std::string, Axes, TensorData, proto::GraphProto>;
  using Attributes = std::vector<std::pair<const char*, Attribute>>;

  GraphWriter(proto::GraphProto& graph, UniqueNames& names) : graph_(graph), names_(names) {}

  proto::GraphProto& graph() const { return graph_; }
  std::string claim(const std::string& name) { return names_.claim(name); }
  GraphWriter for_body(proto::GraphProto& body) const { return {body, names_}; }

  std::string add(const std::string& op, const Names& inputs, const Attributes& attributes = {});
  /// The outputs' names must be claimed already.
  void add(const std::string& op, const Names& inputs, const Attributes& attributes,
           const Names& outputs);
  std::string cast(const std::string& x, DType dtype);

  /// Under a name that is claimed already.
  std::string initializer(const std::string& name, const TensorData& data);
  std::string scalar(Number number, DType dtype);
  /// A node, since an importer would take an initializer for a weight.
  std::string array(const std::vector<Number>& elements, const Type& type);
  std::string list(const std::vector<int64_t>& integers);

  /// Drops the nodes and initializers that no output needs, here and in every body.
  void prune();

 private:
  std::string constant(const TensorData& data);

  proto::GraphProto& graph_;
  UniqueNames& names_;
  std::map<std::string, std::string> constants_;
};

}  // namespace lmc::onnx
