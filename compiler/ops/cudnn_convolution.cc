#include "compiler/ops/cudnn_convolution.h"

#include <algorithm>
#include <array>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/windows.h"

namespace lmc {
namespace {

constexpr std::array<std::string_view, 3> kPartNames{"input", "weight", "output"};

Types infer(const Node& node) {
  require_operands(node, 2);
  const Type type = declared_type(node);
  const auto [input, weight, output] = ConvolutionTensors::of(node);
  const int64_t spatial = type.rank() - 2;
  bool fits = (spatial == 1 || spatial == 2) && type.is_float();
  for (const Value x : node.operands) fits &= x.rank() == type.rank() && x.dtype() == type.dtype;
  for (const char* name : {"strides", "dilations", "padding"})
    fits &= std::ssize(node.axes(name)) == spatial;
  fits = fits && input.shape()[0] == output.shape()[0] &&
         weight.shape()[0] == output.shape().back() &&
         weight.shape().back() * node.integer("groups") == input.shape().back();
  for (int64_t i = 0; fits && i < spatial; ++i) {
    const int64_t padding = node.axes("padding")[i];
    const Window window{weight.shape()[i + 1], node.axes("strides")[i], node.axes("dilations")[i],
                        padding, padding};
    window.check(to_string(node));
    fits = window.positions(input.shape()[i + 1]) == output.shape()[i + 1];
  }
  if (!fits) {
    reject(node, "{}, {} and {} are not the input, weight and output of a convolution",
           input.type(), weight.type(), output.type());
  }
  return {type};
}

// The three are the gradients of one number that is linear in each.
Values gradient_of(const Node& node, const Values& result_gradients) {
  Values gradients;
  for (size_t i = 0; i < 2; ++i) {
    Values all = node.operands;
    all[i] = {};
    all.insert(all.begin() + static_cast<int>(part_given_by(node)), result_gradients[0]);
    gradients.push_back(record_cudnn_convolution({all[0], all[1], all[2]}, node.operand(i).shape(),
                                                 node.attributes));
  }
  return gradients;
}

AxisMap keep_batch(const Node& node, size_t operand) {
  AxisMap map(node.operand(operand).rank());
  const ConvolutionPart gives = part_given_by(node);
  if (gives != ConvolutionPart::kWeight && operand == (gives == ConvolutionPart::kInput ? 1 : 0))
    map[0] = AxisUse::kept(0);
  return map;
}

}  // namespace

const RegisteredOp kCudnnConvolution({.name = "cudnn_convolution",
                                      .kind = OpKind::kCommand,
                                      .is_internal = true,
                                      .infer = infer,
                                      .gradient = gradient_of,
                                      .axes = keep_batch,
                                      .linear = Linear::kInEach});

ConvolutionPart part_given_by(const Node& node) {
  const int64_t place = std::ranges::find(kPartNames, node.text("gives")) - kPartNames.begin();
  if (place == std::ssize(kPartNames))
    reject(node, "'{}' is not input, weight or output", node.text("gives"));
  return static_cast<ConvolutionPart>(place);
}

ConvolutionTensors ConvolutionTensors::of(const Node& node) {
  Values all = node.operands;
  all.insert(all.begin() + static_cast<int>(part_given_by(node)), node.result());
  return {all.at(0), all.at(1), all.at(2)};
}

Value record_cudnn_convolution(const ConvolutionTensors& known, Shape shape,
                               Attributes attributes) {
  attributes["gives"] = std::string(kPartNames.at(!known.input ? 0 : !known.weight ? 1 : 2));
  Values operands{known.input, known.weight, known.output};
  std::erase(operands, Value());
  return create(kCudnnConvolution, operands, attributes,
                Type{operands[0].dtype(), std::move(shape)})
      .result();
}

}  // namespace lmc
