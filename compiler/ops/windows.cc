#include "compiler/ops/windows.h"

#include <algorithm>

#include "compiler/ir/division.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/runs.h"

namespace lmc {
namespace {

constexpr int64_t kLongestStep = 1 << 24;

Value record(const OpDef& op, Value x, int64_t axis, const Window& window) {
  return create(op, {x}, {{"axis", axis}, {"stride", window.stride}, {"dilation", window.dilation}})
      .result();
}

int64_t axis_of_positions(const Node& node) {
  require_operands(node, 1);
  const int64_t next = axis_attribute(node, node.operand(0).type()) + 1;
  if (next == node.operand(0).rank())
    reject(node, "{} has no axis behind that of the taps", describe(node.operand(0)));
  return next;
}

Types infer_stagger(const Node& node) {
  const int64_t axis = axis_of_positions(node);
  const Window window = Window::of(node);
  window.check(to_string(node), node.operand(0), axis);
  Type type = node.operand(0).type();
  type.shape[axis] = window.positions(type.shape[axis]);
  return {type};
}

Types infer_unstagger(const Node& node) {
  const int64_t axis = axis_of_positions(node);
  const Window window = Window::of(node);
  window.check(to_string(node));
  Type type = node.operand(0).type();
  if (type.shape[axis] == 0) reject(node, "{} has no positions", describe(node.operand(0)));
  type.shape[axis] = window.extent(type.shape[axis]);
  return {type};
}

// A stride may leave the last elements in no window.
Values stagger_gradient(const Node& node, const Values& dy) {
  const int64_t axis = node.integer("axis");
  const Value dx = record(kUnstagger, dy[0], axis, Window::of(node));
  return {pad(dx, axis + 1, 0, node.operand(0).shape()[axis + 1] - dx.shape()[axis + 1])};
}

Values unstagger_gradient(const Node& node, const Values& dy) {
  return {record(kStagger, dy[0], node.integer("axis"), Window::of(node))};
}

AxisMap keep_all_but_positions(const Node& node, size_t /*operand*/) {
  AxisMap map = keep_axes_from(0, node.operand(0));
  map[node.integer("axis") + 1] = {};
  return map;
}

Value record_all(const Runs& runs) {
  const Node& node = runs.node;
  return record(node.op(), runs.stacked(0), node.integer("axis") + 1, Window::of(node));
}

Value stagger_as_gather(const Node& node) {
  const Value x = node.operand(0);
  const int64_t axis = node.integer("axis");
  const Window window = Window::of(node);
  Axes to_front{axis, axis + 1};
  Shape table{x.shape()[axis] * x.shape()[axis + 1]};
  for (int64_t other = 0; other < x.rank(); ++other) {
    if (other == axis || other == axis + 1) continue;
    to_front.push_back(other);
    table.push_back(x.shape()[other]);
  }
  Axes back(x.rank());
  for (int64_t i = 0; i < x.rank(); ++i) back[to_front[i]] = i;
  const Type grid{DType::kI64, {window.size, node.result().shape()[axis + 1]}};
  const Value next_tap = extent_of(x.shape()[axis + 1] + window.dilation, DType::kI64);
  const Value rows = iota(grid, 0) * next_tap + iota(grid, 1) * window.stride;
  return transpose(gather(reshape(transpose(x, to_front), table), rows), back);
}

}  // namespace

const RegisteredOp kStagger({
    .name = "stagger",
    .kind = OpKind::kView,
    .infer = infer_stagger,
    .gradient = stagger_gradient,
    .axes = keep_all_but_positions,
    .run_all = record_all,
    .linear = Linear::kInAll,
    .expand = stagger_as_gather,
});

const RegisteredOp kUnstagger({
    .name = "unstagger",
    .kind = OpKind::kJoin,
    .infer = infer_unstagger,
    .gradient = unstagger_gradient,
    .axes = keep_all_but_positions,
    .run_all = record_all,
    .linear = Linear::kInAll,
});

Window Window::of(const Node& node) {
  return {node.operand(0).shape().at(node.integer("axis")), node.integer("stride"),
          node.integer("dilation")};
}

Dim Window::positions(const Dim& extent) const {
  return floor_div(before + extent + after - span(), stride) + 1;
}

Dim Window::extent(const Dim& positions) const {
  return (positions - 1) * stride + span() - before - after;
}

void Window::check(std::string_view user) const {
  if (is_known_negative(size - 1))
    throw Error("{}: a window must have a size of at least 1, not {}", user, size);
  if (std::min(stride, dilation) < 1 || std::max(stride, dilation) > kLongestStep) {
    throw Error("{}: the stride and the dilation must be from 1 to {}, not {} and {}", user,
                kLongestStep, stride, dilation);
  }
}

void Window::check(std::string_view user, Value x, int64_t axis) const {
  check(user);
  if (is_known_negative(before) || is_known_negative(after))
    throw Error("{}: the padding must be at least 0, not {} and {}", user, before, after);
  if (is_known_negative(before + x.shape()[axis] + after - span())) {
    throw Error("{}: a window that spans {} does not fit axis {} of {}{}", user, span(), axis,
                describe(x), before + after == 0 ? "" : strf(", padded by {}", before + after));
  }
}

Value windows(Value x, const Windows& along, const Operand& filler) {
  const int64_t first = x.rank() - std::ssize(along);
  Shape once(x.shape().begin(), x.shape().begin() + first);
  Shape repeated = once;
  for (int64_t axis = first; const Window& window : along) {
    const bool crops = is_known_negative(window.after);
    x = pad(x, axis, window.before, crops ? 0 : window.after, filler);
    if (crops) x = slice(x, axis, 0, x.shape()[axis] + window.after);
    once.insert(once.end(), {1, x.shape()[axis]});
    repeated.insert(repeated.end(), {window.size, x.shape()[axis++]});
  }
  x = broadcast(reshape(x, once), repeated);
  for (size_t i = 0; const int64_t axis : tap_axes(x, along.size()))
    x = record(kStagger, x, axis, along[i++]);
  return x;
}

Axes tap_axes(Value windows, size_t count) {
  Axes axes;
  for (auto left = static_cast<int64_t>(count); left > 0; --left)
    axes.push_back(windows.rank() - 2 * left);
  return axes;
}

// The padding is cut off before the sum, which then never computes it.
Value overlap_add(Value taps, const Windows& along, const Shape& extents) {
  const Axes axes = tap_axes(taps, along.size());
  for (size_t i = 0; i < along.size(); ++i) {
    const Window& window = along[i];
    const int64_t axis = axes[i] + 1;
    taps = record(kUnstagger, taps, axes[i], window);
    const Dim missing = window.before + extents[i] - taps.shape()[axis];
    const Dim at_most = missing.is_static() ? missing : window.stride - 1 - window.after;
    taps = pad(taps, axis, 0, std::max<int64_t>(at_most.extent(), 0));
    taps = slice(taps, axis, window.before, extents[i]);
  }
  Shape shape(taps.shape().begin(), taps.shape().begin() + axes.front());
  Axes summed = axes;
  std::erase_if(summed, [&](int64_t axis) { return taps.shape()[axis] == 1; });
  return reshape(sum(taps, summed), joined(shape, extents));
}

}  // namespace lmc
