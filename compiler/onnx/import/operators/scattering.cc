// Operators that replace or update a part of a tensor.
#include <cmath>
#include <limits>

#include <algorithm>
#include "compiler/builder/scan.h"
#include "compiler/ir/names.h"
#include "compiler/onnx/import/operators/axes.h"
#include "compiler/onnx/import/operators/indices.h"
#include "compiler/onnx/import/operators/operators.h"
#include "compiler/onnx/import/operators/remainders.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"

namespace lmc::onnx {
namespace {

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

/// So that it broadcasts against x, whose leading axes it has.
Value leading(Value flags, Value x) {
  Shape shape = flags.shape();
  shape.resize(x.rank(), 1);
  return reshape(flags, shape);
}

/// For the reductions that the IR cannot scatter. Each update is a pass over the table.
Value combine_in_turn(const OpDef& combine, Value table, Value index, Value updates) {
  const auto step = [&combine](Value rows, Value place, Value update) {
    const Value is_hit = equal(iota({DType::kI64, {rows.shape()[0]}}, 0), place);
    const Value row = elementwise(combine, gather(rows, place), update);
    return Step{.carries = {select(leading(is_hit, rows), row, rows)}};
  };
  const Values sequences{as_rows(index, index.rank()), as_rows(updates, index.rank())};
  return scan({table}, sequences, step).carries[0];
}

/// Updates the rows of a table, as `scatter_add` does. Only along `axis` may an index repeat.
Value scatter_rows(const std::string& reduction, Value table, Value index, Value updates,
                   int64_t axis) {
  if (table.dtype() == DType::kBool) {
    const Value numbers = cast(updates, DType::kI32);
    return scatter_rows(reduction, cast(table, DType::kI32), index, numbers, axis) != 0;
  }
  if (reduction == "add") return scatter_add(table, index, updates);
  if (reduction == "mul") return combine_in_turn(kMultiply, table, index, updates);
  if (reduction == "max") return combine_in_turn(kMaximum, table, index, updates);
  if (reduction == "min") return combine_in_turn(kMinimum, table, index, updates);

  const Dim rows = table.shape()[0];
  const Value ones = constant(1, {DType::kI32, index.shape()});
  const Value hits = leading(scatter_add(zeros({DType::kI32, {rows}}), index, ones), table);
  if (reduction == "mean") {
    const Value total = scatter_add(widened(table), index, widened(updates));
    const Value count = cast(hits + 1, total.dtype());
    if (total.type().is_float()) return cast(total / count, table.dtype());
    return quotient(total - floored_remainder(total, count), count);
  }
  if (reduction != "none") throw Error("the reduction {} is not supported", quote(reduction));
  const Value is_last = leading(is_last_update(index, axis, rows), updates);
  return scatter_add(select(hits > 0, 0, table), index, select(is_last, updates, 0));
}

// PyTorch inverts a permutation with this, to put packed rows back in their order.
Tensors scatter_elements(Operation& op) {
  const Value x = op.value(0);
  const int64_t axis = resolve_axis(op.integer("axis").value_or(0), x.rank());
  const Value indices = indices_from_start(cast(op.value(1), DType::kI64), x.shape()[axis]);
  const Value updates = op.value(2);
  op.align({indices, updates});
  if (indices.rank() != x.rank() || indices.shape() != updates.shape()) {
    throw Error("{} cannot put {} in {}", describe(indices), describe(updates), describe(x));
  }
  Values places;
  for (int64_t i = 0; i < x.rank(); ++i) {
    places.push_back(i == axis ? indices : iota(indices.type(), i));
  }
  const Value index = flat_index(x.shape(), places);
  const std::string reduction = op.text("reduction").value_or("none");
  return {reshape(scatter_rows(reduction, as_rows(x, x.rank()), index, updates, axis), x.shape())};
}

/// A range along each of a tensor's leading axes.
struct Box {
  Extents first;
  Extents sizes;
};

/// The box that the tuples list in row-major order, if they are constants and do.
std::optional<Box> find_box(const Operation& op, Value tuples) {
  const std::optional<Integers> known = op.evaluator().integers(tuples);
  if (!known || known->empty()) return std::nullopt;
  const int64_t axes = tuples.shape().back().extent();
  Extents numbers;
  for (const Integer& each : *known) numbers.push_back(each.number().value_or(-1));
  if (std::ranges::min(numbers) < 0) return std::nullopt;

  const Extents first(numbers.begin(), numbers.begin() + axes);
  const Extents last(numbers.end() - axes, numbers.end());
  Extents expected = first;
  for (auto tuple = numbers.begin(); tuple != numbers.end(); tuple += axes) {
    if (!std::equal(expected.begin(), expected.end(), tuple)) return std::nullopt;
    int64_t axis = axes - 1;
    for (; axis >= 0 && expected[axis] >= last[axis]; --axis) expected[axis] = first[axis];
    if ((axis < 0) != (tuple + axes == numbers.end())) return std::nullopt;
    if (axis >= 0) ++expected[axis];
  }
  Box box{first, {}};
  for (int64_t axis = 0; axis < axes; ++axis) box.sizes.push_back(last[axis] - first[axis] + 1);
  return box;
}

Value paste(Value x, Value block, const Box& box, int64_t axis = 0) {
  if (axis == std::ssize(box.first)) return block;
  const Dim first = box.first[axis];
  const Dim end = first + box.sizes[axis];
  Values parts{paste(slice(x, axis, first, box.sizes[axis]), block, box, axis + 1)};
  if (first != 0) parts.insert(parts.begin(), slice(x, axis, 0, first));
  if (end != x.shape()[axis]) parts.push_back(slice(x, axis, end, x.shape()[axis] - end));
  return concat(parts, axis);
}

Tensors scatter_by_tuples(Operation& op) {
  const Value x = op.value(0);
  const Value tuples = op.value(1);
  const Value index = index_of_tuples(x, tuples);
  const Value table = as_rows(x, tuples.shape().back().extent());
  const Shape row = without_first(table.shape());
  const Type wanted{x.dtype(), joined(index.shape(), row)};
  const Value updates = op.value(2);
  for (int64_t axis = 0; axis < std::min(wanted.rank(), updates.rank()); ++axis) {
    op.unify(wanted.shape[axis], updates.shape()[axis]);
  }
  if (updates.type() != wanted) throw Error("{} must be {}", describe(updates), wanted);

  const std::string reduction = op.text("reduction").value_or("none");
  // This is how PyTorch writes `cache[:, 2:6] = new`, which needs no index at run time.
  if (const std::optional<Box> box = reduction == "none" ? find_box(op, tuples) : std::nullopt) {
    return {paste(x, reshape(updates, joined(to_shape(box->sizes), row)), *box)};
  }
  const Value list = as_rows(index, index.rank());
  const Value result = scatter_rows(reduction, table, list, as_rows(updates, index.rank()), 0);
  return {reshape(result, x.shape())};
}

}  // namespace

Operators scattering_operators() {
  return {{"ScatterElements", 3, scatter_elements}, {"ScatterND", 3, scatter_by_tuples}};
}

}  // namespace lmc::onnx
