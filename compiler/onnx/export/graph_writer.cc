#include "compiler/onnx/export/graph_writer.h"

#include <algorithm>
#include <array>
#include <functional>
#include <set>

#include "compiler/onnx/element_types.h"
#include "support/bytes.h"
#include "support/format.h"

namespace lmc::onnx {
namespace {

using proto::AttributeProto;

void set_value(AttributeProto& attribute, int64_t value) {
  attribute.set_type(AttributeProto::INT);
  attribute.set_i(value);
}

void set_value(AttributeProto& attribute, const std::string& value) {
  attribute.set_type(AttributeProto::STRING);
  attribute.set_s(value);
}

void set_value(AttributeProto& attribute, const Axes& value) {
  attribute.set_type(AttributeProto::INTS);
  attribute.mutable_ints()->Add(value.begin(), value.end());
}

void set_data(proto::TensorProto& tensor, const TensorData& data) {
  tensor.set_data_type(to_element_type(data.dtype));
  tensor.mutable_dims()->Add(data.extents.begin(), data.extents.end());
  tensor.set_raw_data(data.bytes);
}

void set_value(AttributeProto& attribute, const TensorData& value) {
  attribute.set_type(AttributeProto::TENSOR);
  set_data(*attribute.mutable_t(), value);
}

void set_value(AttributeProto& attribute, const proto::GraphProto& value) {
  attribute.set_type(AttributeProto::GRAPH);
  *attribute.mutable_g() = value;
}

template <class T>
std::string bytes_as(Number number) {
  const std::optional<int64_t> wide = number.wide();
  const T element = wide ? static_cast<T>(*wide) : static_cast<T>(number.nearest());
  return std::string(bytes_of(std::array{element}));
}

/// For any type but a short float, which is written as f32 and cast.
std::string element_bytes(Number number, DType dtype) {
  if (dtype == DType::kBool) return bytes_as<bool>(number);
  if (dtype == DType::kI32) return bytes_as<int32_t>(number);
  if (dtype == DType::kI64) return bytes_as<int64_t>(number);
  return dtype == DType::kF32 ? bytes_as<float>(number) : bytes_as<double>(number);
}

template <class Items, class Predicate>
void keep_if(Items& items, const Predicate& is_kept) {
  items.erase(std::remove_if(items.begin(), items.end(), std::not_fn(is_kept)), items.end());
}

// No two graphs share a name, so one set serves them all.
void prune_graph(proto::GraphProto& graph, std::set<std::string>& needed) {
  const auto is_needed = [&needed](const std::string& name) { return needed.contains(name); };
  const auto is_live = [&](const proto::NodeProto& node) {
    return std::ranges::any_of(node.output(), is_needed);
  };
  for (const proto::ValueInfoProto& output : graph.output()) needed.insert(output.name());
  for (int i = graph.node_size(); i-- > 0;) {
    proto::NodeProto& node = *graph.mutable_node(i);
    if (!is_live(node)) continue;
    needed.insert(node.input().begin(), node.input().end());
    for (AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) prune_graph(*attribute.mutable_g(), needed);
    }
  }
  keep_if(*graph.mutable_node(), is_live);
  keep_if(*graph.mutable_initializer(),
          [&](const proto::TensorProto& tensor) { return is_needed(tensor.name()); });
}

}  // namespace

std::string GraphWriter::add(const std::string& op, const Names& inputs,
                             const Attributes& attributes) {
  const std::string output = claim(op);
  add(op, inputs, attributes, {output});
  return output;
}

void GraphWriter::add(const std::string& op, const Names& inputs, const Attributes& attributes,
                      const Names& outputs) {
  proto::NodeProto& node = *graph_.add_node();
  node.set_op_type(op);
  node.set_name(outputs.front());
  node.mutable_input()->Add(inputs.begin(), inputs.end());
  node.mutable_output()->Add(outputs.begin(), outputs.end());
  for (const auto& [name, value] : attributes) {
    AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    std::visit([&attribute](const auto& each) { set_value(attribute, each); }, value);
  }
}

std::string GraphWriter::cast(const std::string& x, DType dtype) {
  return add("Cast", {x}, {{"to", int64_t{to_element_type(dtype)}}});
}

std::string GraphWriter::initializer(const std::string& name, const TensorData& data) {
  proto::TensorProto& tensor = *graph_.add_initializer();
  tensor.set_name(name);
  set_data(tensor, data);
  return name;
}

std::string GraphWriter::scalar(Number number, DType dtype) {
  if (is_short_float(dtype)) return cast(scalar(number, DType::kF32), dtype);
  return constant({dtype, {}, element_bytes(number, dtype)});
}

std::string GraphWriter::array(const std::vector<Number>& elements, const Type& type) {
  if (is_short_float(type.dtype))
    return cast(array(elements, {DType::kF32, type.shape}), type.dtype);
  TensorData data{type.dtype, type.extents()};
  for (const Number& element : elements) data.bytes += element_bytes(element, type.dtype);
  return add("Constant", {}, {{"value", std::move(data)}});
}

std::string GraphWriter::list(const std::vector<int64_t>& integers) {
  return constant({DType::kI64, {std::ssize(integers)}, std::string(bytes_of(integers))});
}

std::string GraphWriter::constant(const TensorData& data) {
  std::string& name = constants_[to_string(data.type()) + data.bytes];
  if (name.empty()) name = initializer(claim("constant"), data);
  return name;
}

void GraphWriter::prune() {
  std::set<std::string> needed;
  prune_graph(graph_, needed);
}

}  // namespace lmc::onnx
