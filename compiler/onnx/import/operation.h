#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/onnx/import/recorder.h"
#include "compiler/onnx/import/tensor.h"

namespace onnx {
class AttributeProto;
class GraphProto;
class NodeProto;
}  // namespace onnx

namespace lmc::onnx {

class Scope;

/// One node of an ONNX graph, as its operator sees it. Whatever does not fit is an Error.
class Operation {
 public:
  Operation(const ::onnx::NodeProto& node, Scope& scope) : node_(node), scope_(scope) {}

  int64_t opset() const;
  Recorder& recorder() const;
  Evaluator& evaluator() const { return recorder().evaluator(); }
  size_t input_count() const;
  size_t output_count() const;

  // Inputs.

  bool has_input(size_t index) const;
  const Tensor& input(size_t index) const;
  Value value(size_t index) const { return recorder().value_of(input(index)); }
  /// The same, but training leaves it as it is.
  Value fixed_value(size_t index) const;
  /// Of an input that decides a shape.
  Integers elements(size_t index) const;
  /// The same for one number that is computed from the input.
  Integer computed_from(size_t index, Value value) const;
  /// A list that newer opsets take as an input, and older ones as an attribute.
  std::optional<Integers> list(size_t index, std::string_view attribute);

  // Attributes. One that the operator never asks for is refused, so none is ignored.

  std::optional<int64_t> integer(std::string_view name);
  std::optional<double> number(std::string_view name);
  std::optional<std::string> text(std::string_view name);
  std::optional<std::vector<int64_t>> integers(std::string_view name);
  std::optional<std::vector<float>> numbers(std::string_view name);
  std::optional<std::vector<std::string>> texts(std::string_view name);
  /// Null if it is absent.
  const TensorData* data(std::string_view name);
  int64_t required_integer(std::string_view name);
  /// An integer that is 0 or 1.
  bool flag(std::string_view name, bool otherwise = false);
  /// Records the graph that an attribute holds, and returns its outputs.
  Tensors call(std::string_view name, const Tensors& arguments);
  /// Whether that graph gives one of its inputs back, unchanged, as that output.
  bool passes_through(std::string_view name, size_t input, size_t output);
  /// Accepts an attribute that holds a graph which never runs.
  void skip_graph(std::string_view name);
  void refuse_unread_attributes() const;

  // Shapes.

  /// Its first output's name.
  std::string name() const;
  Dim extent(const Integer& integer) const;
  Shape shape(const Integers& extents) const;
  /// As an i64 scalar.
  Value scalar(const Integer& integer) const;
  /// Now if the condition is known, and else when the dimensions are.
  void require(const Integer& condition, std::string_view rule) const;
  void require_equal(const Integer& a, const Integer& b, std::string_view rule) const;
  /// Makes two extents one, if a dimension is free to. The op that needs it reports a failure.
  void unify(const Dim& a, const Dim& b) const { recorder().dimensions().unify(a, b); }
  /// The same for the extents that meet when values broadcast.
  void align(const Values& values) const;
  Value reshape(Value x, Shape shape) const;

 private:
  const ::onnx::AttributeProto* find(std::string_view name, int type);
  const ::onnx::GraphProto& graph(std::string_view name);
  [[noreturn]] void refuse_unknown_shape(size_t index) const;

  const ::onnx::NodeProto& node_;
  Scope& scope_;
  std::set<const ::onnx::AttributeProto*> read_;
};

}  // namespace lmc::onnx
