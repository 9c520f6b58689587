#include "compiler/scan/chunked/state_axes.h"

#include <algorithm>
#include <numeric>

#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"

namespace lmc {

StateAxes::StateAxes(const Shape& state, int64_t key_axis, int64_t value_axis)
    : roles_(state.size()) {
  const auto add = [&](int64_t axis) {
    roles_[axis] = state[axis] == 1 ? kNone : std::ssize(whole_);
    whole_.push_back(state[axis]);
  };
  for (int64_t axis = 0; axis < std::ssize(state); ++axis) {
    if (axis != key_axis && axis != value_axis) add(axis);
  }
  add(key_axis);
  add(value_axis);
}

bool StateAxes::has_keys() const { return std::ranges::count(roles_, keys()) > 0; }

std::optional<StateAxes> StateAxes::after(const Node& node) const {
  if (node.op().is_elementwise()) return *this;
  const Shape& to = node.result().shape();
  if (node.is(kReshape)) return reshaped(node.operand(0).shape(), to);
  StateAxes result = *this;
  Axes& roles = result.roles_;
  if (node.is(kTranspose)) {
    for (size_t axis = 0; axis < to.size(); ++axis)
      roles[axis] = roles_[node.axes("permutation")[axis]];
  } else if (node.is(kBroadcast)) {
    roles.insert(roles.begin(), to.size() - roles.size(), kNone);
    for (size_t axis = 0; axis < to.size(); ++axis) {
      if (roles[axis] != kNone || to[axis] == 1) continue;
      if (result.has_keys() || to[axis] != whole_[keys()]) return std::nullopt;
      roles[axis] = keys();
    }
  } else if (node.is(kReduceSum)) {
    for (size_t dropped = 0; const int64_t axis : node.axes("axes")) {
      if (roles_[axis] != keys() && roles_[axis] != kNone) return std::nullopt;
      roles.erase(roles.begin() + (axis - dropped++));
    }
  } else {
    return std::nullopt;
  }
  return result;
}

std::optional<StateAxes> StateAxes::before(const Node& node) const {
  if (node.op().is_elementwise()) return *this;
  if (node.operands.size() != 1) return std::nullopt;
  const Shape& from = node.operand(0).shape();
  if (node.is(kReshape) || node.is(kReduceSum)) return reshaped(node.result().shape(), from);
  StateAxes operand = *this;
  Axes& roles = operand.roles_;
  if (node.is(kTranspose)) {
    for (size_t axis = 0; axis < from.size(); ++axis)
      roles[node.axes("permutation")[axis]] = roles_[axis];
  } else if (node.is(kBroadcast)) {
    roles.erase(roles.begin(), roles.end() - std::ssize(from));
    for (size_t axis = 0; axis < from.size(); ++axis) {
      if (from[axis] == 1) roles[axis] = kNone;
    }
  } else {
    return std::nullopt;
  }
  return operand;
}

std::optional<StateAxes> StateAxes::reshaped(const Shape& from, const Shape& to) const {
  if (without_ones(from) != without_ones(to)) return std::nullopt;
  const Axes kept = present();
  StateAxes result = *this;
  result.roles_.clear();
  for (size_t next = 0; const Dim& extent : to)
    result.roles_.push_back(extent == 1 ? kNone : kept[next++]);
  return result;
}

Axes StateAxes::present() const {
  Axes roles = roles_;
  std::erase(roles, kNone);
  return roles;
}

Axes StateAxes::order() const {
  const Axes roles = present();
  Axes axes(roles.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::sort(axes, {}, [&](int64_t axis) { return roles[axis]; });
  return axes;
}

Value StateAxes::standard(Value x) const {
  Shape shape(whole_.size(), 1);
  for (const int64_t role : present()) shape[role] = whole_[role];
  return reshape(transpose(reshape(x, without_ones(x.shape())), order()), shape);
}

Value StateAxes::restore(Value standard, const Shape& shape) const {
  const Value squeezed = reshape(standard, without_ones(standard.shape()));
  return reshape(transpose(squeezed, inverted(order())), shape);
}

}  // namespace lmc
