// Operators that rearrange or repeat elements.
#include <numeric>

#include "compiler/onnx/import/operators/axes.h"
#include "compiler/onnx/import/operators/operators.h"
#include "compiler/ops/ops.h"
#include "support/error.h"

namespace lmc::onnx {
namespace {

/// The first input's elements, in the same order.
Tensors reshaped(const Operation& op, const Integers& extents) {
  return {op.reshape(op.value(0), op.shape(extents))};
}

/// A polynomial such as `steps-1` is meant as an extent, and never as one of Reshape's codes.
Integer is_code(const Integer& extent, int64_t code) {
  return extent.polynomial() ? Integer(extent.number() == code) : equal(extent, code);
}

// 0 copies the input's extent, and -1 takes all that is left.
Tensors reshape_to(Operation& op) {
  const Type& type = op.input(0).type;
  const bool allows_zero = op.flag("allowzero");
  Integers extents = op.elements(1);
  Integer given = 1;
  Integer open = 0;
  for (size_t i = 0; i < extents.size(); ++i) {
    if (!allows_zero && i < type.shape.size()) {
      extents[i] = select(is_code(extents[i], 0), type.shape[i], extents[i]);
    }
    given = given * select(is_code(extents[i], -1), 1, extents[i]);
    open = open + is_code(extents[i], -1);
  }
  op.require(less(open, 2), "at most one extent may be -1");
  if (open.number() == 0) return reshaped(op, extents);
  const Integer rest = Integer(type.elements()) / select(equal(given, 0), 1, given);
  for (Integer& extent : extents) extent = select(is_code(extent, -1), rest, extent);
  return reshaped(op, extents);
}

Tensors flatten(Operation& op) {
  const Type& type = op.input(0).type;
  int64_t axis = op.integer("axis").value_or(1);
  if (axis != type.rank()) axis = resolve_axis(axis, type.rank());
  Integers extents{1, 1};
  for (int64_t i = 0; i < type.rank(); ++i) extents[i >= axis] = extents[i >= axis] * type.shape[i];
  return reshaped(op, extents);
}

Tensors squeeze(Operation& op) {
  const Type& type = op.input(0).type;
  const Integers extents = to_integers(type.shape);
  std::optional<Integers> axes = op.list(1, "axes");
  if (!axes) {
    axes.emplace();
    for (int64_t axis = 0; axis < type.rank(); ++axis) {
      if (type.shape[axis] == 1) axes->emplace_back(axis);
      if (type.shape[axis].is_static()) continue;
      op.require(!equal(extents[axis], 1), "with no axes named a dynamic axis must not be 1");
    }
  }
  const Integers marks = mark_axes(op, *axes, type.rank());
  for (int64_t axis = 0; axis < type.rank(); ++axis) {
    op.require_equal(select(marks[axis], extents[axis], 1), 1, "its axes must have the extent 1");
  }
  return reshaped(op, unmarked(extents, marks, type.rank() - std::ssize(*axes)));
}

Tensors unsqueeze(Operation& op) {
  const Shape& shape = op.input(0).type.shape;
  const std::optional<Integers> axes = op.list(1, "axes");
  if (!axes) throw Error("it names no axes");
  Integers extents;
  Integer source = 0;
  for (const Integer& is_new : mark_axes(op, *axes, std::ssize(shape) + std::ssize(*axes))) {
    Integer& extent = extents.emplace_back(1);
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      extent = select(!is_new * equal(source, axis), shape[axis], extent);
    }
    source = source + !is_new;
  }
  return reshaped(op, extents);
}

Tensors permute(Operation& op) {
  const Value x = op.value(0);
  Axes reversed(x.rank());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return {transpose(x, op.integers("perm").value_or(reversed))};
}

Tensors join_parts(Operation& op) {
  const Type& first = op.input(0).type;
  const int64_t axis = resolve_axis(op.required_integer("axis"), first.rank());
  Values parts;
  for (size_t i = 0; i < op.input_count(); ++i) {
    const Value part = parts.emplace_back(op.value(i));
    for (int64_t other = 0; other < std::min(first.rank(), part.rank()); ++other) {
      if (other != axis) op.unify(first.shape[other], part.shape()[other]);
    }
  }
  return {concat(parts, axis)};
}

// An extent of 1 gives way, on either side.
Tensors expand(Operation& op) {
  const Value x = op.value(0);
  Integers extents = op.elements(1);
  if (std::ssize(extents) < x.rank()) extents.insert(extents.begin(), x.rank() - extents.size(), 1);
  auto extent = extents.end() - x.rank();
  for (const Dim& own : x.shape()) {
    if (own != 1) {
      if (extent->polynomial() && extent->number() != 1) op.unify(own, *extent->polynomial());
      op.require(select(equal(*extent, own), 1, equal(*extent, 1)), "the shapes must broadcast");
      *extent = own;
    }
    ++extent;
  }
  return {broadcast(x, op.shape(extents))};
}

Tensors tile(Operation& op) {
  Value x = op.value(0);
  const Shape repeats = op.shape(op.elements(1));
  if (std::ssize(repeats) != x.rank()) throw Error("it needs one count for each axis");
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    Shape tiled = x.shape();
    tiled[axis] = tiled[axis] * repeats[axis];
    Shape copies = x.shape();
    copies.insert(copies.begin(), repeats[axis]);
    x = reshape(move_axis(broadcast(x, copies), 0, axis), tiled);
  }
  return {x};
}

}  // namespace

Operators movement_operators() {
  return {{"Reshape", 2, reshape_to}, {"Flatten", 1, flatten},
          {"Squeeze", 2, squeeze},    {"Unsqueeze", 2, unsqueeze},
          {"Transpose", 1, permute},  {"Concat", kAnyNumber, join_parts},
          {"Expand", 2, expand},      {"Tile", 2, tile}};
}

}  // namespace lmc::onnx
