#include "compiler/ops/convolution.h"

#include <algorithm>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/contraction.h"

namespace lmc {
namespace {

// A matmul copies the windows, which pays only if several outputs use each, in sums of some length.
constexpr int64_t kLeastOutputsOfMatmul = 4;
constexpr int64_t kLeastDepthOfMatmul = 4;
// With fewer positions than a vector holds, the outputs go along the rows of the matmul instead.
constexpr int64_t kLeastPositionsInRows = 16;

bool is_known_below(const Dim& extent, int64_t limit) { return is_known_negative(extent - limit); }

Shape spatial_extents(Value x) { return {x.shape().begin() + 2, x.shape().end()}; }

/// Axes of extent 1 would only give sums of one term, and batches of one matrix.
Factor without_ones(Value x, const std::string& letters) {
  Factor factor;
  Shape shape;
  for (size_t axis = 0; axis < letters.size(); ++axis) {
    if (x.shape()[axis] == 1) continue;
    factor.letters += letters[axis];
    shape.push_back(x.shape()[axis]);
  }
  factor.value = reshape(x, shape);
  return factor;
}

/// Contracts to the axes in `order`, which is how a matmul lays them out, and presents them as
/// `wanted`. Both may name axes that were dropped.
Value contract_to(const Factor& a, const Factor& b, std::string order, std::string wanted,
                  Value (*record)(const Contraction&) = contract) {
  const auto is_dropped = [&](char letter) { return !a.has(letter) && !b.has(letter); };
  std::erase_if(order, is_dropped);
  std::erase_if(wanted, is_dropped);
  return Factor{record({a, b, order}), order}.as(wanted);
}

/// The three products between a convolution's input, its weights and its output. The transposed
/// convolution has the same ones, with input and output swapped.
///
/// The letters are n for the batch, g for the groups, and c and o for a group's input and output
/// channels. Along each spatial axis, the taps and the positions have one more.
class Products {
 public:
  explicit Products(const Node& node)
      : along_(windows_of(node)),
        groups_(node.integer("groups")),
        weight_(node.operand(1)),
        outputs_(weight_.shape()[0].divided_by(groups_).value()),
        inputs_(weight_.shape()[1]),
        taps_("pqr", along_.size()),
        positions_("xyz", along_.size()) {
    for (size_t i = 0; i < along_.size(); ++i) windows_ += {taps_[i], positions_[i]};
  }

  Value output(Value x, const Shape& shape) const {
    const Dim depth = inputs_ * Type{.shape = spatial_extents(weight_)}.elements();
    const std::string wanted = "ngo" + positions_;
    if (is_known_below(outputs_, kLeastOutputsOfMatmul) ||
        is_known_below(depth, kLeastDepthOfMatmul)) {
      return reshape(contract_to(windows_for_each_output(x), weights(), wanted, wanted, as_sum),
                     shape);
    }
    const std::string order = order_of("o", shape);
    return reshape(contract_to(weights(), windows_over(x), order, wanted), shape);
  }

  Value input(Value y, const Shape& shape) const {
    Shape taps{shape[0], shape[1]};
    for (size_t i = 0; i < along_.size(); ++i)
      taps.insert(taps.end(), {along_[i].size, y.shape()[2 + i]});
    const std::string order = order_of("c" + taps_, y.shape());
    const Value terms = contract_to(weights(), outputs(y), order, "ngc" + windows_);
    return overlap_add(reshape(terms, taps), along_, {shape.begin() + 2, shape.end()});
  }

  Value weight(Value x, Value y) const {
    const std::string order = "goc" + taps_;
    return reshape(contract_to(outputs(y), windows_over(x), order, order), weight_.shape());
  }

 private:
  /// Of a matmul's result, which has those channels at each position of a convolution's output.
  std::string order_of(const std::string& channels, Shape output) const {
    output[1] = 1;
    return is_known_below(Type{.shape = output}.elements(), kLeastPositionsInRows)
               ? "gn" + positions_ + channels
               : "g" + channels + "n" + positions_;
  }

  Value grouped(Value x, const Dim& channels) const {
    return reshape(x, joined({x.shape()[0], groups_, channels}, spatial_extents(x)));
  }

  Factor weights() const {
    const Shape shape = joined({groups_, outputs_, inputs_}, spatial_extents(weight_));
    return without_ones(reshape(weight_, shape), "goc" + taps_);
  }

  Factor outputs(Value y) const { return without_ones(grouped(y, outputs_), "ngo" + positions_); }

  Factor windows_over(Value x) const {
    return without_ones(windows(grouped(x, inputs_), along_), "ngc" + windows_);
  }

  // A sum keeps this order of axes, so its loops run along the positions.
  Factor windows_for_each_output(Value x) const {
    const Value all = windows(grouped(x, inputs_), along_);
    Shape shape = all.shape();
    shape.insert(shape.begin() + 2, 1);
    const Value once = reshape(all, shape);
    shape[2] = outputs_;
    return without_ones(broadcast(once, shape), "ngoc" + windows_);
  }

  Windows along_;
  int64_t groups_;
  Value weight_;
  Dim outputs_;
  Dim inputs_;
  std::string taps_;
  std::string positions_;
  std::string windows_;
};

/// Returns the channels of the result.
Dim check_operands(const Node& node) {
  require_operands(node, 2);
  const Value x = node.operand(0);
  const Value weight = node.operand(1);
  require_same_dtype(node, x, weight);
  require_float(node, x);
  const int64_t groups = node.integer("groups");
  if (groups < 1) reject(node, "the groups must be at least 1, not {}", groups);
  const bool is_transposed = node.is(kTransposedConvolution);
  const Shape& w = weight.shape();
  if (x.rank() < 3 || x.rank() > 2 + kMaxSpatialAxes || weight.rank() != x.rank() ||
      !w[0].divided_by(groups) || x.shape()[1] != (is_transposed ? w[0] : w[1] * groups)) {
    reject(node,
           "{} does not fit {} in {}: the shapes must be [batch,inputs,...] and [{}/groups,...], "
           "with 1 to {} spatial axes, and groups that divide the inputs and the outputs",
           describe(x), describe(weight), counted(groups, "group"),
           is_transposed ? "inputs,outputs" : "outputs,inputs", kMaxSpatialAxes);
  }
  for (const char* name : {"strides", "dilations", "before", "after"}) {
    if (std::ssize(node.axes(name)) != x.rank() - 2)
      reject(node, "'{}' must have a number for each spatial axis of {}", name, describe(x));
  }
  return is_transposed ? w[1] * groups : w[0];
}

Types infer_convolution(const Node& node) {
  const Dim channels = check_operands(node);
  const Value x = node.operand(0);
  Type type{computed_in(x.dtype()), {x.shape()[0], channels}};
  for (const Window& window : windows_of(node)) {
    window.check(to_string(node), x, type.rank());
    type.shape.push_back(window.positions(x.shape()[type.rank()]));
  }
  return {type};
}

Types infer_transposed(const Node& node) {
  const Dim channels = check_operands(node);
  const Value x = node.operand(0);
  Type type{computed_in(x.dtype()), {x.shape()[0], channels}};
  for (const Window& window : windows_of(node)) {
    window.check(to_string(node));
    const Dim& positions = x.shape()[type.rank()];
    if (is_known_negative(window.before))
      reject(node, "the padding must be at least 0, not {}", window.before);
    if (positions == 0 || is_known_below(window.extent(positions), 1))
      reject(node, "nothing is left of axis {} of {}", type.rank(), describe(x));
    type.shape.push_back(window.extent(positions));
  }
  return {type};
}

Values convolution_gradient(const Node& node, const Values& result_gradients) {
  const Products products(node);
  const Value x = node.operand(0);
  const Value dy = cast(result_gradients[0], x.dtype());
  const Value dx = products.input(dy, x.shape());
  return {cast(dx, x.dtype()), cast(products.weight(x, dy), x.dtype())};
}

Values transposed_gradient(const Node& node, const Values& result_gradients) {
  const Products products(node);
  const Value x = node.operand(0);
  const Value dy = cast(result_gradients[0], x.dtype());
  const Value dx = products.output(dy, x.shape());
  return {cast(dx, x.dtype()), cast(products.weight(dy, x), x.dtype())};
}

AxisMap keep_batch(const Node& node, size_t operand) {
  AxisMap map(node.operand(operand).rank());
  if (operand == 0) map[0] = AxisUse::kept(0);
  return map;
}

}  // namespace

const RegisteredOp kConvolution({
    .name = "convolution",
    .kind = OpKind::kCommand,
    .infer = infer_convolution,
    .gradient = convolution_gradient,
    .axes = keep_batch,
    .linear = Linear::kInEach,
});

const RegisteredOp kTransposedConvolution({
    .name = "transposed_convolution",
    .kind = OpKind::kCommand,
    .infer = infer_transposed,
    .gradient = transposed_gradient,
    .axes = keep_batch,
    .linear = Linear::kInEach,
});

Windows windows_of(const Node& node) {
  Windows along;
  for (size_t i = 0; const Dim& size : spatial_extents(node.operand(1))) {
    along.push_back({size, node.axes("strides")[i], node.axes("dilations")[i],
                     node.axes("before")[i], node.axes("after")[i]});
    ++i;
  }
  return along;
}

bool is_convolution(const Node& node) {
  return node.is(kConvolution) || node.is(kTransposedConvolution);
}

Value record_convolution(const OpDef& op, Value x, Value weight, const Windows& along,
                         int64_t groups) {
  const auto each = [&](auto member) {
    Axes numbers;
    for (const Window& window : along) numbers.push_back(Dim(window.*member).extent());
    return numbers;
  };
  return create(op, {x, weight},
                {{"strides", each(&Window::stride)},
                 {"dilations", each(&Window::dilation)},
                 {"before", each(&Window::before)},
                 {"after", each(&Window::after)},
                 {"groups", groups}})
      .result();
}

Value expand_convolution(const Node& node) {
  const Products products(node);
  const Shape& shape = node.result().shape();
  return node.is(kConvolution) ? products.output(node.operand(0), shape)
                               : products.input(node.operand(0), shape);
}

}  // namespace lmc
