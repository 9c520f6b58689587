// Sums, maxima and minima along axes. Over no elements they give 0, the lowest value and the
// highest.
#include <algorithm>
#include <numeric>

#include <limits>
#include "compiler/ir/origin.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/runs.h"

namespace lmc {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Types infer_reduction(const Node& node) {
  require_operands(node, 1);
  const Value x = node.operand(0);
  require_number(node, x);
  const Axes& axes = node.axes("axes");
  if (axes.empty() || axes.front() < 0 || axes.back() >= x.rank() ||
      std::ranges::adjacent_find(axes, std::greater_equal()) != axes.end()) {
    reject(node, "[{}] must be distinct axes of {}, ascending", join(axes, ","), describe(x));
  }
  Type type{x.dtype(), {}};
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (!std::ranges::binary_search(axes, axis)) type.shape.push_back(x.shape()[axis]);
  }
  return {type};
}

Value keep_axes(Value reduced, Shape shape, const Axes& axes) {
  for (const int64_t axis : axes) shape[axis] = 1;
  return reshape(reduced, std::move(shape));
}

// Repeats a value of the result's shape along the axes that the node reduced.
Value spread(const Node& node, Value reduced) {
  const Shape& shape = node.operand(0).shape();
  return broadcast(keep_axes(reduced, shape, node.axes("axes")), shape);
}

Values sum_gradient(const Node& node, const Values& dy) { return {spread(node, dy[0])}; }

// The elements that attain the extreme share its gradient equally.
Values extreme_gradient(const Node& node, const Values& dy) {
  const Value attains = equal(node.operand(0), spread(node, node.result()));
  const Value ties = sum(cast(attains, dy[0].dtype()), node.axes("axes"));
  return {select(attains, spread(node, dy[0] / ties), 0)};
}

AxisMap reduction_axes(const Node& node, size_t /*operand*/) {
  AxisMap map = keep_axes_from(0, node.result());
  for (const int64_t axis : node.axes("axes"))
    map.insert(map.begin() + axis, {AxisUse::Kind::kReduced});
  return map;
}

Value reduce_all(const Runs& runs) {
  return create(runs.node.op(), {runs.stacked(0)}, {{"axes", shifted(runs.node.axes("axes"))}})
      .result();
}

Value reduce(const OpDef& op, Value x, Axes axes, Reduced reduced) {
  if (axes.empty()) return x;
  for (int64_t& axis : axes) axis = resolve_axis(op, x, axis);
  std::ranges::sort(axes);
  const Value result = create(op, {x}, {{"axes", axes}}).result();
  return reduced == kKeepAxes ? keep_axes(result, x.shape(), axes) : result;
}

}  // namespace

const RegisteredOp kReduceSum({
    .name = "reduce_sum",
    .kind = OpKind::kReduction,
    .infer = infer_reduction,
    .gradient = sum_gradient,
    .axes = reduction_axes,
    .run_all = reduce_all,
    .linear = Linear::kInAll,
    .reduction = {&kAdd, 0},
});

const RegisteredOp kReduceMax({
    .name = "reduce_max",
    .kind = OpKind::kReduction,
    .infer = infer_reduction,
    .gradient = extreme_gradient,
    .axes = reduction_axes,
    .run_all = reduce_all,
    .reduction = {&kMaximum, -kInfinity},
});

const RegisteredOp kReduceMin({
    .name = "reduce_min",
    .kind = OpKind::kReduction,
    .infer = infer_reduction,
    .gradient = extreme_gradient,
    .axes = reduction_axes,
    .run_all = reduce_all,
    .reduction = {&kMinimum, kInfinity},
});

Value sum(Value x, Axes axes, Reduced reduced) {
  return reduce(kReduceSum, x, std::move(axes), reduced);
}

Value max(Value x, Axes axes, Reduced reduced) {
  return reduce(kReduceMax, x, std::move(axes), reduced);
}

Value min(Value x, Axes axes, Reduced reduced) {
  return reduce(kReduceMin, x, std::move(axes), reduced);
}

// Neither the total nor the count need fit a short float.
Value mean(Value x, Axes axes, Reduced reduced) {
  const Origin origin("mean");
  const Value total = sum(widened(x), axes, reduced);
  Dim count = 1;
  for (const int64_t axis : axes) count = count * x.shape()[resolve_axis(kReduceSum, x, axis)];
  return cast(total / extent_of(count, total.dtype()), x.dtype());
}

Value sum(Value x) {
  Axes axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return sum(x, std::move(axes));
}

}  // namespace lmc
