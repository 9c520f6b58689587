#include "compiler/onnx/export/region_writer.h"

#include <algorithm>

#include "compiler/onnx/export/prepare.h"
#include "compiler/onnx/gate_order.h"
#include "compiler/ops/array.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/convolution.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"
#include "support/error.h"

namespace lmc::onnx {
namespace {

Error unsupported(const Node& node) { return Error("ONNX has nothing for {}", node); }

GraphWriter::Attributes convolution_attributes(const Node& node) {
  Axes pads = node.axes("before");
  Axes added;
  for (const int64_t after : node.axes("after")) {
    pads.push_back(std::max<int64_t>(after, 0));
    added.push_back(pads.back() - after);
  }
  GraphWriter::Attributes attributes{{"strides", node.axes("strides")},
                                     {"dilations", node.axes("dilations")},
                                     {"pads", pads},
                                     {"group", node.integer("groups")}};
  if (node.is(kTransposedConvolution)) attributes.emplace_back("output_padding", added);
  return attributes;
}

}  // namespace

void RegionWriter::write(const Region& region) {
  for (const Node& node : region.nodes) {
    const Names names = node.is(kScan)         ? write_scan(node)
                        : node.is(kStockLayer) ? write_stock_layer(node)
                                               : Names{write_plain(node)};
    for (const Value result : node.results()) context_.names[result] = names.at(result.index());
  }
}

// A graph's outputs must be its own nodes' results, and distinct.
void RegionWriter::add_output(const std::string& name, Value value) {
  graph_.add("Identity", {this->name(value)}, {}, {name});
  context_.extents.describe(*graph_.graph().add_output(), name, value.type());
}

std::string RegionWriter::expand(const std::string& x, const Type& type) {
  return type.rank() == 0 ? x : graph_.add("Expand", {x, list(type.shape)});
}

std::string RegionWriter::write_plain(const Node& node) {
  if (node.results().size() != 1) throw unsupported(node);
  const Type& type = node.result().type();
  if (node.is(kConstant)) return expand(write_element(node), type);
  if (node.is(kArray)) return graph_.array(elements_of(node), type);
  if (node.is(kIota)) return write_iota(node);
  if (node.is(kLoad)) return write_parameter(node);
  if (node.op().is_elementwise()) return write_elementwise(node);
  if (node.op().kind == OpKind::kReduction) return write_reduction(node);
  if (has_axis(node, AxisUse::Kind::kIndexed)) return write_indexing(node);

  Names operands;
  for (const Value operand : node.operands) operands.push_back(name(operand));
  if (node.is(kBroadcast)) return expand(operands[0], type);
  if (node.is(kReshape)) {
    return graph_.add("Reshape", {operands[0], list(type.shape)}, {{"allowzero", int64_t{1}}});
  }
  if (node.is(kTranspose)) {
    return graph_.add("Transpose", operands, {{"perm", node.axes("permutation")}});
  }
  if (node.is(kConcat)) return graph_.add("Concat", operands, {{"axis", node.integer("axis")}});
  if (node.is(kSlice)) {
    const int64_t axis = node.integer("axis");
    const Dim start = node.dim("start");
    return graph_.add("Slice",
                      {operands[0], list({start}), list({start + type.shape[axis]}), list({axis})});
  }
  if (!node.is(kContract) && !is_convolution(node)) throw unsupported(node);
  if (node.operand(0).dtype() != type.dtype) {
    for (std::string& operand : operands) operand = graph_.cast(operand, type.dtype);
  }
  if (is_convolution(node)) {
    return graph_.add(node.is(kConvolution) ? "Conv" : "ConvTranspose", operands,
                      convolution_attributes(node));
  }
  if (is_matmul(node)) return graph_.add("MatMul", operands);
  return graph_.add("Einsum", operands, {{"equation", node.text("subscripts")}});
}

std::string RegionWriter::write_element(const Node& constant) {
  const DType dtype = constant.result().dtype();
  const Dim* extent = std::get_if<Dim>(&constant.attributes.at("value"));
  if (extent == nullptr) return context_.model.scalar(constant.exact("value"), dtype);
  return context_.model.cast(context_.extents.scalar(*extent), dtype);
}

std::string RegionWriter::write_iota(const Node& node) {
  const Type& type = node.result().type();
  const int64_t axis = node.integer("axis");
  const std::string range = graph_.add(
      "Range", {context_.model.scalar(0, DType::kI64), context_.extents.scalar(type.shape[axis]),
                context_.model.scalar(1, DType::kI64)});
  Shape column(type.rank() - axis, 1);
  column[0] = type.shape[axis];
  return expand(graph_.cast(graph_.add("Reshape", {range, list(column)}), type.dtype), type);
}

std::string RegionWriter::write_parameter(const Node& node) {
  const std::string& parameter = node.text("global");
  std::string& name = context_.parameters[parameter];
  if (name.empty()) {
    name = context_.model.initializer(graph_.claim(parameter), context_.weights.at(parameter));
  }
  return name;
}

std::string RegionWriter::write_elementwise(const Node& node) {
  Names operands = narrow_operands(node);
  const DType dtype = node.result().dtype();
  if (node.is(kCast)) return graph_.cast(operands[0], dtype);
  if (node.op().onnx.empty()) throw unsupported(node);
  // ONNX Runtime neither orders nor selects bools.
  const bool takes_bools = node.operands.back().dtype() == DType::kBool &&
                           (node.is(kLess) || node.is(kLessEqual) || node.is(kSelect));
  for (size_t i = node.is(kSelect) ? 1 : 0; takes_bools && i < operands.size(); ++i) {
    operands[i] = graph_.cast(operands[i], DType::kI32);
  }
  const std::string result = graph_.add(std::string(node.op().onnx), operands);
  return takes_bools && node.is(kSelect) ? graph_.cast(result, dtype) : result;
}

/// ONNX's operators broadcast by themselves, so an operand that only repeats something is replaced
/// by what it repeats. The last stays whole if the result's shape would otherwise be lost.
Names RegionWriter::narrow_operands(const Node& node) {
  const Shape& shape = node.result().shape();
  Names names;
  Shape reached;
  for (Value operand : node.operands) {
    if (const Node* constant = operand.made_by(kConstant)) {
      names.push_back(write_element(*constant));
      continue;
    }
    if (const Node* repeat = operand.made_by(kBroadcast)) operand = repeat->operand(0);
    names.push_back(name(operand));
    if (operand.shape().size() > reached.size()) {
      reached.insert(reached.begin(), operand.shape().size() - reached.size(), 1);
    }
    auto common = reached.end() - operand.rank();
    for (const Dim& dim : operand.shape()) {
      if (dim != 1) *common = dim;
      ++common;
    }
  }
  if (reached != shape) names.back() = name(node.operands.back());
  return names;
}

std::string RegionWriter::write_reduction(const Node& node) {
  const std::string x = name(node.operand(0));
  const Axes& axes = node.axes("axes");
  if (node.is(kReduceSum)) {
    return graph_.add("ReduceSum", {x, context_.model.list(axes)}, {{"keepdims", int64_t{0}}});
  }
  return graph_.add(node.is(kReduceMax) ? "ReduceMax" : "ReduceMin", {x},
                    {{"axes", axes}, {"keepdims", int64_t{0}}});
}

std::string RegionWriter::write_indexing(const Node& node) {
  const std::string x = name(node.operand(0));
  const std::string indices = name(node.operand(1));
  if (node.is(kGather)) return graph_.add("Gather", {x, indices});
  const std::string last = context_.model.list({-1});
  const std::string column = graph_.add("Unsqueeze", {indices, last});
  if (node.is(kPick)) {
    const std::string picked = graph_.add("GatherElements", {x, column}, {{"axis", int64_t{-1}}});
    return graph_.add("Squeeze", {picked, last});
  }
  return graph_.add("ScatterND", {x, graph_.cast(column, DType::kI64), name(node.operand(2))},
                    {{"reduction", "add"}});
}

Names RegionWriter::write_scan(const Node& node) {
  proto::GraphProto body;
  body.set_name(graph_.claim("step"));
  GraphWriter inside = graph_.for_body(body);
  for (const Value argument : node.body->arguments()) {
    const std::string name = graph_.claim(argument.name().empty() ? "argument" : argument.name());
    context_.extents.describe(*body.add_input(), context_.names[argument] = name, argument.type());
  }
  RegionWriter step(inside, context_);
  step.write(*node.body);
  for (const Value yielded : node.body->yields) step.add_output(graph_.claim("yield"), yielded);

  Names operands;
  for (const Value operand : node.operands) operands.push_back(name(operand));
  Names results;
  for (const Value result : node.results()) {
    results.push_back(graph_.claim(result.name().empty() ? "Scan" : result.name()));
  }
  const int64_t carries = node.integer("carries");
  const int64_t sequences = std::ssize(operands) - carries;
  GraphWriter::Attributes attributes{{"num_scan_inputs", sequences}, {"body", std::move(body)}};
  if (node.integer("reverse") != 0) {
    attributes.emplace_back("scan_input_directions", Axes(sequences, 1));
    if (const int64_t emits = std::ssize(results) - carries; emits > 0) {
      attributes.emplace_back("scan_output_directions", Axes(emits, 1));
    }
  }
  graph_.add("Scan", operands, attributes, results);
  return results;
}

Names RegionWriter::write_stock_layer(const Node& node) {
  const bool is_lstm = node.text("cell") == "lstm";
  const GateOrder& order = is_lstm ? kLstmToOnnx : kGruOrder;
  // With an axis for the direction, and two biases end to end.
  const auto weight = [&](const char* suffix, std::initializer_list<const char*> roles) {
    TensorData packed{DType::kF32, context_.weights.at(node.text(*roles.begin())).extents};
    packed.extents[0] *= std::ssize(roles);
    packed.extents.insert(packed.extents.begin(), 1);
    std::vector<std::string> parameters;
    for (const char* role : roles) parameters.push_back(node.text(role));
    std::string& name = context_.parameters[strf("{} {}", suffix, join(parameters, " "))];
    if (!name.empty()) return name;
    for (const std::string& parameter : parameters) {
      packed.bytes += reorder_gates(context_.weights.at(parameter).bytes, order);
    }
    return name = context_.model.initializer(graph_.claim(parameters[0] + suffix), packed);
  };

  const size_t carries = node.integer("carries");
  const std::string first_axis = context_.model.list({0});
  const std::string lengths = node.operands.size() > carries + 1 ? name(node.operands.back()) : "";
  Names inputs{name(node.operand(0)), weight(".W", {"weight_ih"}), weight(".R", {"weight_hh"}),
               weight(".B", {"bias_ih", "bias_hh"}), lengths};
  Names outputs{graph_.claim("Y")};
  for (size_t i = 0; i < carries; ++i) {
    inputs.push_back(graph_.add("Unsqueeze", {name(node.operand(1 + i)), first_axis}));
    outputs.push_back(graph_.claim(i == 0 ? "Y_h" : "Y_c"));
  }
  GraphWriter::Attributes attributes{
      {"hidden_size", context_.extents.resolve(node.operand(1).shape()[1]).extent()},
      {"direction", node.integer("reverse") != 0 ? "reverse" : "forward"}};
  if (!is_lstm) attributes.emplace_back("linear_before_reset", int64_t{1});
  graph_.add(is_lstm ? "LSTM" : "GRU", inputs, attributes, outputs);

  Names results;
  for (size_t i = 1; i <= carries; ++i) {
    results.push_back(graph_.add("Squeeze", {outputs[i], first_axis}));
  }
  results.push_back(graph_.add("Squeeze", {outputs[0], context_.model.list({1})}));
  return results;
}

}  // namespace lmc::onnx
