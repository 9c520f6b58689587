#include "compiler/ops/cudnn_layer.h"

#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"

namespace lmc {
namespace {

Types operator+(Types a, const Types& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

/// The types of a layer's tensors, which follow from the cell and the first two operands.
struct Layer {
  Type x;
  Type y;
  Types states;
  Types weights;
};

Layer layer_of(const Node& node) {
  const std::string& cell = node.text("cell");
  if (cell != "lstm" && cell != "gru") reject(node, "'{}' is not lstm or gru", cell);
  if (node.operands.size() < 2 || node.operand(0).rank() != 3 || node.operand(1).rank() != 2 ||
      !node.operand(0).type().is_float()) {
    reject(node, "needs a float input [steps,batch,width], then a state [batch,hidden]");
  }
  const Type& x = node.operand(0).type();
  const Dim& hidden = node.operand(1).shape()[1];
  const Dim gates = hidden * (cell == "lstm" ? 4 : 3);
  const auto of = [&](Shape shape) { return Type{x.dtype, std::move(shape)}; };
  return {.x = x,
          .y = of({x.shape[0], x.shape[1], hidden}),
          .states = Types(cell == "lstm" ? 2 : 1, of({x.shape[1], hidden})),
          .weights = {of({gates, x.shape[2]}), of({gates, hidden}), of({gates}), of({gates})}};
}

void check_operands(const Node& node, const Types& expected) {
  require_operands(node, expected.size());
  Types types;
  for (Value operand : node.operands) types.push_back(operand.type());
  if (types != expected) {
    reject(node, "needs operands {}, but has {}", join(expected, ", "), join(types, ", "));
  }
}

Types infer_layer(const Node& node) {
  const Layer layer = layer_of(node);
  check_operands(node, Types{layer.x} + layer.states + layer.weights);
  return Types{layer.y} + layer.states;
}

Types infer_gradient(const Node& node) {
  const Layer layer = layer_of(node);
  check_operands(node, Types{layer.x} + layer.states + Types{layer.y, layer.y} + layer.states);
  const Value y = node.operand(1 + layer.states.size());
  if (!y.made_by(kCudnnLayer)) reject(node, "{} must come from a cudnn_layer", y);
  return Types{layer.x} + layer.states + layer.weights;
}

Values layer_gradient(const Node& node, const Values& gradients) {
  // x and the states: there are as many as there are results.
  Values operands = node.operands;
  operands.resize(gradients.size());
  operands.push_back(node.result(0));
  for (size_t i = 0; i < gradients.size(); ++i) {
    operands.push_back(gradients[i] ? gradients[i] : zeros(node.result(i).type()));
  }
  return create(kCudnnLayerGradient, operands, node.attributes).results();
}

Values refuse_second_gradient(const Node& /*node*/, const Values& /*gradients*/) {
  throw Error("cuDNN has no gradient of a layer's gradient; use --scan auto or --scan stepwise");
}

}  // namespace

const RegisteredOp kCudnnLayer({.name = "cudnn_layer",
                                .kind = OpKind::kCommand,
                                .is_internal = true,
                                .infer = infer_layer,
                                .gradient = layer_gradient});

const RegisteredOp kCudnnLayerGradient({.name = "cudnn_layer_gradient",
                                        .kind = OpKind::kCommand,
                                        .is_internal = true,
                                        .infer = infer_gradient,
                                        .gradient = refuse_second_gradient});

}  // namespace lmc
