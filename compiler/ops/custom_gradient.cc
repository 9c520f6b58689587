#include "compiler/ops/custom_gradient.h"

#include <algorithm>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"

namespace lmc {
namespace {

constexpr size_t kResult = 1;
constexpr size_t kResultGradient = 2;
constexpr size_t kFirstInput = 3;

size_t input_count(const Node& node) { return (node.operands.size() - kFirstInput) / 2; }

Types infer_argument(const Node& node) {
  require_operands(node, 1);
  node.text("role");
  return {node.operand(0).type()};
}

void require_argument(const Node& node, size_t index, std::string_view role) {
  const Node* argument = node.operand(index).made_by(kBackwardArgument);
  if (argument && argument->text("role") == role && argument->parent() == node.parent() &&
      argument->result().type() == node.operand(0).type()) {
    return;
  }
  reject(node, "operand {} must be its backward_argument for the {}", index, role);
}

Types infer_custom_gradient(const Node& node) {
  require_some_operands(node);
  if (node.operands.size() < kFirstInput || (node.operands.size() - kFirstInput) % 2 != 0) {
    reject(node, "takes a value, two arguments, and inputs with a gradient for each");
  }
  require_float(node, node.operand(0));
  require_argument(node, kResult, "result");
  require_argument(node, kResultGradient, "gradient");
  const size_t inputs = input_count(node);
  for (size_t i = kFirstInput; i < kFirstInput + inputs; ++i) {
    const Value input = node.operand(i);
    const Value gradient = node.operand(i + inputs);
    require_float(node, input);
    if (gradient.type() != input.type()) {
      reject(node, "{} cannot be the gradient of {}", describe(gradient), describe(input));
    }
  }
  return {node.operand(0).type()};
}

// The copy reads the node's own result, so that a second derivative meets this rule again.
Values copy_backward(const Node& node, const Values& dy) {
  ValueMap copies{{node.operand(kResult), node.result()}, {node.operand(kResultGradient), dy[0]}};
  const auto is_copied = [&](Value value) { return copies.contains(value); };
  for (auto each = node.parent()->nodes.begin(); each != node.position(); ++each) {
    if (!each->is(kStore) && std::ranges::any_of(inputs(*each), is_copied)) clone(*each, copies);
  }
  Values gradients(kFirstInput);
  for (size_t i = kFirstInput + input_count(node); i < node.operands.size(); ++i) {
    gradients.push_back(lookup(copies, node.operand(i)));
  }
  return gradients;
}

// The other operands make only the gradient.
AxisMap keep_first(const Node& node, size_t operand) {
  return operand == 0 ? keep_axes_from(0, node.operand(0)) : AxisMap(node.operand(operand).rank());
}

Value argument(Value y, std::string role) {
  return create(kBackwardArgument, {y}, {{"role", std::move(role)}}).result();
}

}  // namespace

const RegisteredOp kBackwardArgument({.name = "backward_argument",
                                      .infer = infer_argument,
                                      .axes = keep_first});
const RegisteredOp kCustomGradient({.name = "custom_gradient",
                                    .infer = infer_custom_gradient,
                                    .gradient = copy_backward,
                                    .axes = keep_first});

Value custom_gradient(Value y, const Values& inputs, const Backward& backward) {
  if (!y.type().is_float()) throw Error("custom_gradient: needs floats, but got {}", describe(y));
  Values operands{y, argument(y, "result"), argument(y, "gradient")};
  const Values given = backward(operands[kResult], operands[kResultGradient]);
  if (given.size() != inputs.size()) {
    throw Error("custom_gradient: {} has {} inputs, but its backward gives {} gradients", y,
                inputs.size(), given.size());
  }
  Values gradients;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!given[i]) continue;
    operands.push_back(inputs[i]);
    gradients.push_back(given[i]);
  }
  operands.insert(operands.end(), gradients.begin(), gradients.end());
  return create(kCustomGradient, std::move(operands)).result();
}

}  // namespace lmc
