// Operators that take a part of a tensor.
#include <algorithm>
#include <limits>

#include "compiler/onnx/import/operators/axes.h"
#include "compiler/onnx/import/operators/indices.h"
#include "compiler/onnx/import/operators/operators.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"

namespace lmc::onnx {
namespace {

/// Exporters write an open end as the largest integer, of 32 bits or of 64.
constexpr int64_t kOpenEnd = std::numeric_limits<int32_t>::max();
constexpr int64_t kMaxStep = int64_t{1} << 48;

Integer counted_from_start(const Integer& index, const Dim& extent) {
  return select(less(index, 0), index + extent, index);
}

/// `size` elements along an axis, `step` apart.
Value take(const Operation& op, Value x, int64_t axis, const Integer& start, const Integer& size,
           const Integer& step = 1) {
  const Dim first = op.extent(start);
  const Dim count = op.extent(size);
  if (step.number() == 1) return slice(x, axis, first, count);
  const Value offsets = iota({DType::kI64, {count}}, 0) * op.scalar(step);
  return gather_along(x, extent_of(first, DType::kI64) + offsets, axis);
}

Tensors gather_rows(Operation& op) {
  const Value x = op.value(0);
  const Value indices = op.value(1);
  const int64_t axis = resolve_axis(op.integer("axis").value_or(0), x.rank());
  const Dim& extent = x.shape()[axis];
  const Value rows = gather_along(x, indices_from_start(indices, extent), axis);
  const std::optional<Integers> known =
      may_decide_shapes(indices.type()) ? op.evaluator().integers(indices) : std::nullopt;
  if (!known || !std::ranges::all_of(*known, &Integer::polynomial)) return {rows};
  Integer place;
  for (const Integer& index : *known) {
    place = counted_from_start(index, extent);
    if (less(place, 0).number() == 1 || less(place, extent).number() == 0) {
      throw Error("the index {} is outside axis {} of {}", *index.polynomial(), axis, x.type());
    }
  }
  if (known->size() != 1 || !place.polynomial()) return {rows};
  // One row, such as the last step, is a slice, which needs no index at run time.
  return {reshape(slice(x, axis, *place.polynomial(), 1), rows.shape())};
}

Tensors gather_elements(Operation& op) {
  Value x = op.value(0);
  const int64_t axis = resolve_axis(op.integer("axis").value_or(0), x.rank());
  const Dim extent = x.shape()[axis];
  const Value indices = indices_from_start(op.value(1), extent);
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

Tensors gather_by_tuples(Operation& op) {
  if (op.integer("batch_dims").value_or(0) != 0) throw Error("batch_dims is not supported");
  const Value x = op.value(0);
  const Value tuples = op.value(1);
  const Value index = index_of_tuples(x, tuples);
  return {gather(as_rows(x, tuples.shape().back().extent()), index)};
}

Tensors reverse_sequences(Operation& op) {
  const int64_t time_axis = op.flag("time_axis", false) ? 1 : 0;
  if (op.flag("batch_axis", true) == (time_axis == 1)) {
    throw Error("time_axis and batch_axis must differ");
  }
  const Value x = op.value(0);
  if (x.rank() < 2 || op.input(1).type.rank() != 1) {
    throw Error("{} cannot be the lengths of {}", describe(op.value(1)), describe(x));
  }
  const Type grid{DType::kI64, {x.shape()[0], x.shape()[1]}};
  Shape rows = grid.shape;
  rows[time_axis] = 1;
  const Value lengths =
      op.reshape(checked_lengths(cast(op.value(1), DType::kI64), grid.shape[time_axis]), rows);
  Values places{iota(grid, 0), iota(grid, 1)};
  Value& time = places[time_axis];
  time = select(time < lengths, lengths - 1 - time, time);
  return {gather(as_rows(x, 2), flat_index(grid.shape, places))};
}

/// Keeps arithmetic on an open end from overflowing, and its slice a polynomial.
Integer close_end(const Integer& bound, const Dim& extent) {
  const int64_t limit = extent.is_static() ? extent.extent() : kOpenEnd - 1;
  if (!bound.number() || (-limit <= *bound.number() && *bound.number() <= limit)) return bound;
  return *bound.number() > 0 ? extent : -1 - extent;
}

Value slice_axis(const Operation& op, Value x, int64_t axis, Integer start, Integer end,
                 Integer step) {
  const Dim& extent = x.shape()[axis];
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

/// `x[i : i + n]` for an i that only running tells, such as a loop's counter. It must lie inside x,
/// since the result has one shape. Empty for any other slice.
Value moving_window(const Operation& op) {
  const auto is_single = [&op](size_t i) { return op.input(i).type.elements() == 1; };
  if (!op.has_input(1) || !is_single(1) || !is_single(2)) return {};
  const Evaluator::Offset start = op.evaluator().as_offset(op.value(1));
  const Evaluator::Offset end = op.evaluator().as_offset(op.value(2));
  if (!start.base || start.base != end.base) return {};
  const auto number = [&](size_t i, int64_t usual) -> std::optional<int64_t> {
    if (!op.has_input(i)) return usual;
    return is_single(i) ? op.elements(i).front().number() : std::nullopt;
  };
  const std::optional<int64_t> axis = number(3, 0);
  if (!axis || number(4, 1) != 1) return {};
  const Value x = op.value(0);
  const Value offsets = iota({DType::kI64, {op.extent(end.by - start.by)}}, 0);
  const Value first = cast(reshape(op.value(1), {}), DType::kI64);
  return gather_along(x, first + offsets, resolve_axis(*axis, x.rank()));
}

Tensors slice_axes(Operation& op) {
  if (const Value window = moving_window(op)) return {window};
  Value x = op.value(0);
  const int64_t rank = x.rank();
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
    const Dim extent = x.shape()[axis];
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
  const Value x = op.value(0);
  const int64_t axis = resolve_axis(op.integer("axis").value_or(0), x.rank());
  const Dim& whole = x.shape()[axis];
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
          {"GatherND", 2, gather_by_tuples}, {"ReverseSequence", 2, reverse_sequences},
          {"Slice", 5, slice_axes},          {"Split", 2, split_axis}};
}

}  // namespace lmc::onnx
