// Operators that take or replace a part of a tensor.
#include <algorithm>
#include <cmath>
#include <limits>

#include "compiler/ir/names.h"
#include "compiler/onnx/import/operators/axes.h"
#include "compiler/onnx/import/operators/operators.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"

namespace lmc::onnx {
namespace {

/// Exporters write an open end as the largest integer, of 32 bits or of 64.
constexpr int64_t kOpenEnd = std::numeric_limits<int32_t>::max();
constexpr int64_t kMaxStep = int64_t{1} << 48;

/// The indices' axes take the place of `axis`.
Value gather_along(Value x, Value indices, int64_t axis) {
  Value rows = gather(move_axis(x, axis, 0), indices);
  for (int64_t i = 0; i < axis; ++i) rows = move_axis(rows, indices.rank() + i, i);
  return rows;
}

Value counted_from_start(Value indices, const Dim& extent) {
  return select(indices < 0, indices + extent_of(extent, indices.dtype()), indices);
}

Integer counted_from_start(const Integer& index, const Dim& extent) {
  return select(less(index, 0), index + extent, index);
}

/// A dimension is never negative, so a formula takes two.
Value to_value(const Operation& op, const Integer& integer) {
  if (integer.polynomial()) return extent_of(*integer.polynomial(), DType::kI64);
  const Dim above = op.extent(maximum(integer, 0));
  return extent_of(above - op.extent(maximum(0 - integer, 0)), DType::kI64);
}

/// `size` elements along an axis, `step` apart.
Tensor take(const Operation& op, const Tensor& tensor, int64_t axis, const Integer& start,
            const Integer& size, const Integer& step = 1) {
  const Value x = op.recorder().value_of(tensor);
  const Dim first = op.extent(start);
  const Dim count = op.extent(size);
  Value part;
  if (step.number() == 1) {
    part = slice(x, axis, first, count);
  } else {
    const Value offsets = iota({DType::kI64, {count}}, 0) * to_value(op, step);
    part = gather_along(x, extent_of(first, DType::kI64) + offsets, axis);
  }
  if (!tensor.elements || !start.number() || !size.number() || !step.number()) return part;
  Integers elements;
  for (int64_t i = 0; i < *size.number(); ++i) {
    elements.push_back(tensor.elements->at(*start.number() + i * *step.number()));
  }
  return {part, elements};
}

Tensors gather_rows(Operation& op) {
  const Tensor& data = op.input(0);
  const Tensor& indices = op.input(1);
  const int64_t axis = resolve_axis(op.integer("axis").value_or(0), data.type.rank());
  const Dim& extent = data.type.shape[axis];
  Value rows = gather_along(op.value(0), counted_from_start(op.value(1), extent), axis);
  if (!indices.elements || !std::ranges::all_of(*indices.elements, &Integer::polynomial)) {
    return {rows};
  }
  Integers places;
  for (const Integer& index : *indices.elements) {
    const Integer& place = places.emplace_back(counted_from_start(index, extent));
    if (less(place, 0).number() == 1 || less(place, extent).number() == 0) {
      throw Error("the index {} is outside axis {} of {}", *index.polynomial(), axis, data.type);
    }
  }
  // One row, such as the last step, is a slice, which needs no index at run time.
  if (places.size() == 1 && places[0].polynomial()) {
    rows = reshape(slice(op.value(0), axis, *places[0].polynomial(), 1), rows.shape());
  }
  Integers elements;
  for (const Integer& place : places) {
    if (!data.elements || !place.number()) return {rows};
    elements.push_back(data.elements->at(*place.number()));
  }
  return {Tensor(rows, data.elements ? std::optional(elements) : std::nullopt)};
}

Tensors gather_elements(Operation& op) {
  Value x = op.value(0);
  const int64_t axis = resolve_axis(op.integer("axis").value_or(0), x.rank());
  const Dim extent = x.shape()[axis];
  const Value indices = counted_from_start(op.value(1), extent);
  if (indices.rank() != x.rank()) {
    throw Error("{} cannot index {}: the ranks differ", describe(indices), describe(x));
  }
  for (int64_t other = 0; other < x.rank(); ++other) {
    if (other != axis) x = slice(x, other, 0, indices.shape()[other]);
  }
  // Each index picks from a row of its own.
  Shape rows = indices.shape();
  rows[axis] = 1;
  x = reshape(move_axis(x, axis, x.rank() - 1), joined(rows, {extent}));
  return {pick(broadcast(x, joined(indices.shape(), {extent})), indices)};
}

/// The row-major index of these places along the leading axes of `shape`.
Value flat_index(const Shape& shape, const Values& places) {
  Value index = places.front();
  for (size_t axis = 1; axis < places.size(); ++axis) {
    const Value extent = extent_of(shape[axis], DType::kI64);
    // A place that is out of range must stay so, and not fall into another row.
    const Value is_inside = select(places[axis] >= 0, places[axis] < extent, 0);
    index = select(is_inside, index * extent + places[axis], -1);
  }
  return index;
}

/// With the leading axes as one.
Value as_rows(Value x, int64_t axes) {
  const auto rest = x.shape().begin() + axes;
  const Dim rows = Type{x.dtype(), {x.shape().begin(), rest}}.elements();
  return reshape(x, joined({rows}, {rest, x.shape().end()}));
}

Tensors gather_by_tuples(Operation& op) {
  if (op.integer("batch_dims").value_or(0) != 0) throw Error("batch_dims is not supported");
  const Value x = op.value(0);
  const Value tuples = cast(op.value(1), DType::kI64);
  const int64_t axes = tuples.rank() > 0 ? Integer(tuples.shape().back()).number().value_or(0) : 0;
  if (axes < 1 || axes > x.rank()) throw Error("{} cannot index {}", describe(tuples), describe(x));
  Values places;
  for (int64_t axis = 0; axis < axes; ++axis) {
    const Value place = reshape(slice(tuples, -1, axis, 1), without_last(tuples.shape()));
    places.push_back(counted_from_start(place, x.shape()[axis]));
  }
  return {gather(as_rows(x, axes), flat_index(x.shape(), places))};
}

/// Whether each update is the last along `axis` of those with its `index` among `size` places.
///
/// Sums are all that the IR can scatter, so the positions compete digit by digit, from the highest.
/// Each adds a weight that grows so fast with its digit that the sum shows whether a higher digit
/// is present. That takes a few passes over the updates, and compares no pairs.
Value is_last_update(Value index, int64_t axis, const Dim& size) {
  constexpr int64_t kBase = 40;
  constexpr double kLogGrowth = 24;  // e^23 exceeds any count of updates, and e^(24*20) is finite
  constexpr int64_t kMaxUpdates = std::numeric_limits<int32_t>::max();
  const Dim& extent = index.shape()[axis];
  const int64_t count = extent.is_static() ? extent.extent() : kMaxUpdates;
  int64_t unit = 1;
  while (unit <= (count - 1) / kBase) unit *= kBase;

  Value rest = cast(iota(index.type(), axis), DType::kF64);
  Value is_last = constant(1, {DType::kBool, index.shape()});
  for (; unit > 0; unit /= kBase) {
    const Value digit =
        cast(cast((rest + 0.5) / static_cast<double>(unit), DType::kI64), DType::kF64);
    rest = rest - digit * static_cast<double>(unit);
    const Value weight = select(is_last, exp((digit - kBase / 2.0) * kLogGrowth), 0);
    const Value total = gather(scatter_add(zeros({DType::kF64, {size}}), index, weight), index);
    is_last = total < weight * std::exp(kLogGrowth - 1);
  }
  return is_last;
}

// PyTorch inverts a permutation with this, to put packed rows back in their order.
Tensors scatter_elements(Operation& op) {
  const std::string reduction = op.text("reduction").value_or("none");
  if (reduction != "none" && reduction != "add") {
    throw Error("the reduction {} is not supported", quote(reduction));
  }
  const DType dtype = op.input(0).type.dtype;
  const auto as_numbers = [](Value v) {
    return v.dtype() == DType::kBool ? cast(v, DType::kI32) : v;
  };
  const Value x = as_numbers(op.value(0));
  const int64_t axis = resolve_axis(op.integer("axis").value_or(0), x.rank());
  const Value indices = counted_from_start(cast(op.value(1), DType::kI64), x.shape()[axis]);
  const Value updates = as_numbers(op.value(2));
  op.align({indices, updates});
  if (indices.rank() != x.rank()) {
    throw Error("{} cannot index {}: the ranks differ", describe(indices), describe(x));
  }
  Values places;
  for (int64_t i = 0; i < x.rank(); ++i) {
    places.push_back(i == axis ? indices : iota(indices.type(), i));
  }
  const Value index = flat_index(x.shape(), places);
  const auto add_to = [&](Value table, Value added) {
    return reshape(scatter_add(as_rows(table, x.rank()), index, added), x.shape());
  };
  if (reduction == "add") return {cast(add_to(x, updates), dtype)};
  const Value hits =
      add_to(zeros({DType::kI32, x.shape()}), constant(1, {DType::kI32, indices.shape()}));
  const Value is_last = is_last_update(index, axis, x.type().elements());
  return {cast(add_to(select(hits > 0, 0, x), select(is_last, updates, 0)), dtype)};
}

/// Keeps arithmetic on an open end from overflowing, and its slice a polynomial.
Integer close_end(const Integer& bound, const Dim& extent) {
  const int64_t limit = extent.is_static() ? extent.extent() : kOpenEnd - 1;
  if (!bound.number() || (-limit <= *bound.number() && *bound.number() <= limit)) return bound;
  return *bound.number() > 0 ? extent : -1 - extent;
}

Tensor slice_axis(const Operation& op, const Tensor& x, int64_t axis, Integer start, Integer end,
                  Integer step) {
  const Dim& extent = x.type.shape[axis];
  op.require(!equal(step, 0), "a step must not be 0");
  step = minimum(maximum(step, -kMaxStep), kMaxStep);
  const Integer goes_back = less(step, 0);
  const Integer last = extent - goes_back;
  start = minimum(maximum(counted_from_start(start, extent), 0), last);
  end = minimum(maximum(counted_from_start(end, extent), 0 - goes_back), last);
  const Integer stride = select(goes_back, 0 - step, step);
  const Integer span = maximum(select(goes_back, start - end, end - start), 0);
  return take(op, x, axis, maximum(start, 0), (span + stride - 1) / stride, step);
}

Tensors slice_axes(Operation& op) {
  Tensor x = op.value(0);
  x.elements = op.input(0).elements;
  const int64_t rank = x.type.rank();
  const std::optional<Integers> starts = op.list(1, "starts");
  const std::optional<Integers> ends = op.list(2, "ends");
  if (!starts || !ends) throw Error("it needs starts and ends");
  const size_t count = starts->size();
  Integers leading;
  for (size_t i = 0; i < count; ++i) leading.emplace_back(static_cast<int64_t>(i));
  const Integers axes = op.list(3, "axes").value_or(leading);
  const Integers steps = op.has_input(4) ? op.elements(4) : Integers(count, 1);
  if (ends->size() != count || axes.size() != count || steps.size() != count) {
    throw Error("its starts, ends, axes and steps differ in length");
  }
  const Integers marks = mark_axes(op, axes, rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (marks[axis].number() == 0) continue;
    const Dim extent = x.type.shape[axis];
    Integer start = 0;
    Integer end = extent;
    Integer step = 1;
    for (size_t i = 0; i < count; ++i) {
      const Integer is_meant = equal(axes[i], axis) + equal(axes[i], axis - rank);
      start = select(is_meant, close_end((*starts)[i], extent), start);
      end = select(is_meant, close_end((*ends)[i], extent), end);
      step = select(is_meant, steps[i], step);
    }
    x = slice_axis(op, x, axis, start, end, step);
  }
  return {x};
}

/// From opset 18 on, the last may be shorter than the others.
Integers equal_parts(Operation& op, const Dim& whole, int64_t count) {
  const std::optional<int64_t> asked = op.integer("num_outputs");
  if (asked.value_or(count) != count) throw Error("num_outputs must be {}, not {}", count, *asked);
  const Integer floor = Integer(whole) / count;
  if (!asked) return Integers(count, floor);
  Integers sizes(count, floor + less(floor * count, whole));
  sizes.back() = whole - sizes.front() * (count - 1);
  return sizes;
}

Tensors split_axis(Operation& op) {
  const Tensor& x = op.input(0);
  const int64_t axis = resolve_axis(op.integer("axis").value_or(0), x.type.rank());
  const Dim& whole = x.type.shape[axis];
  const auto count = static_cast<int64_t>(op.output_count());
  if (count == 0) throw Error("it has no output");
  std::optional<Integers> sizes = op.list(1, "split");
  if (!sizes) sizes = equal_parts(op, whole, count);
  if (std::ssize(*sizes) != count) throw Error("it needs one size for each output");
  Tensors parts;
  Dim start = 0;
  for (const Integer& size : *sizes) {
    parts.push_back(take(op, x, axis, start, size));
    start = start + parts.back().type.shape[axis];
  }
  op.require_equal(start, whole, "the parts must add up to the axis");
  return parts;
}

}  // namespace

Operators indexing_operators() {
  return {{"Gather", 2, gather_rows},        {"GatherElements", 2, gather_elements},
          {"GatherND", 2, gather_by_tuples}, {"ScatterElements", 3, scatter_elements},
          {"Slice", 5, slice_axes},          {"Split", 2, split_axis}};
}

}  // namespace lmc::onnx
