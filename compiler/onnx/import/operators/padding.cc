// Pad. A negative pad crops, and does so before the other side is filled.
#include "compiler/ir/names.h"
#include "compiler/onnx/import/operators/axes.h"
#include "compiler/onnx/import/operators/indices.h"
#include "compiler/onnx/import/operators/operators.h"
#include "compiler/onnx/import/operators/remainders.h"
#include "compiler/ops/ops.h"
#include "support/error.h"

namespace lmc::onnx {
namespace {

/// Which of `size` elements a place repeats. Places before them are negative.
using Mode = Value (*)(Value place, Value size);

Value nearest_edge(Value place, Value size) { return maximum(minimum(place, size - 1), 0); }

Value reflection(Value place, Value size) {
  const Value period = maximum(2 * size - 2, 1);
  const Value phase = floored_remainder(place, period);
  return minimum(phase, period - phase);
}

/// Null for a constant.
Mode read_mode(Operation& op) {
  const std::string mode = op.text("mode").value_or("constant");
  if (mode == "edge") return nearest_edge;
  if (mode == "reflect") return reflection;
  if (mode == "wrap") return floored_remainder;
  if (mode == "constant") return nullptr;
  throw Error("the mode {} is not supported", quote(mode));
}

Value places(const Dim& count) { return iota({DType::kI64, {count}}, 0); }

/// Where it is plain which sides grow, the elements that stay are a slice.
Value pad_by_parts(Value x, int64_t axis, const Dim& before, const Dim& after, Mode mode,
                   Value filler) {
  if (mode == nullptr) return pad(x, axis, before, after, filler);
  const Value size = extent_of(x.shape()[axis], DType::kI64);
  const auto margin = [&](const Dim& first, const Dim& count) {
    return gather_along(x, mode(places(count) + extent_of(first, DType::kI64), size), axis);
  };
  Values parts{x};
  if (before != 0) parts.insert(parts.begin(), margin(0 - before, before));
  if (after != 0) parts.push_back(margin(x.shape()[axis], after));
  return concat(parts, axis);
}

Value pad_axis(const Operation& op, Value x, int64_t axis, const Integer& before,
               const Integer& after, Mode mode, Value filler) {
  const Dim extent = x.shape()[axis];
  const Integer first = maximum(0 - before, 0);
  const Integer kept = extent - first - maximum(0 - after, 0);
  if (mode != nullptr) {
    op.require(select(less(0, kept), 1, equal(extent + before + after, 0)),
               "an element must be left to repeat");
  }
  if (kept.polynomial()) {
    const Value cropped = slice(x, axis, op.extent(first), op.extent(kept));
    const Dim leading = op.extent(maximum(before, 0));
    return pad_by_parts(cropped, axis, leading, op.extent(maximum(after, 0)), mode, filler);
  }
  const Value all = places(op.extent(extent + before + after));
  if (mode != nullptr) {
    const Value place = all - op.scalar(maximum(before, 0));
    const Value repeated = mode(place, op.scalar(kept));
    return gather_along(x, repeated + op.scalar(first), axis);
  }
  const Value place = all - op.scalar(before);
  const Value end = extent_of(extent, DType::kI64);
  const Value index = select(place < 0, end, minimum(place, end));
  return gather_along(pad(x, axis, 0, 1, filler), index, axis);
}

Tensors pad_axes(Operation& op) {
  const Mode mode = read_mode(op);
  Value x = op.value(0);
  const int64_t rank = x.rank();
  const Value filler = op.has_input(2) ? reshape(op.value(2), {})
                                       : constant(op.number("value").value_or(0), {x.dtype()});
  Integers axes;
  for (int64_t axis = 0; axis < rank; ++axis) axes.emplace_back(axis);
  if (op.has_input(3)) axes = op.elements(3);
  mark_axes(op, axes, rank);
  const Integers margins = op.list(1, "pads").value_or(Integers());
  if (margins.size() != 2 * axes.size()) throw Error("it needs two pads for each axis");
  for (int64_t axis = 0; axis < rank; ++axis) {
    Integer before = 0;
    Integer after = 0;
    for (size_t i = 0; i < axes.size(); ++i) {
      const Integer is_meant = equal(axes[i], axis) + equal(axes[i], axis - rank);
      before = select(is_meant, margins[i], before);
      after = select(is_meant, margins[axes.size() + i], after);
    }
    if (before.number() == 0 && after.number() == 0) continue;
    x = pad_axis(op, x, axis, before, after, mode, filler);
  }
  return {x};
}

}  // namespace

Operators padding_operators() { return {{"Pad", 4, pad_axes}}; }

}  // namespace lmc::onnx
