#include "compiler/onnx/import/operators/indices.h"

#include "compiler/onnx/import/operators/axes.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"

namespace lmc::onnx {

Value gather_along(Value x, Value indices, int64_t axis) {
  Value rows = gather(move_axis(x, axis, 0), indices);
  for (int64_t i = 0; i < axis; ++i) rows = move_axis(rows, indices.rank() + i, i);
  return rows;
}

Value indices_from_start(Value indices, const Dim& extent) {
  return select(indices < 0, indices + extent_of(extent, indices.dtype()), indices);
}

// It looks each up among the lengths that there can be.
Value checked_lengths(Value lengths, const Dim& steps) {
  const Value possible = iota({lengths.dtype(), {steps + 1}}, 0).named("possible_lengths");
  return gather(possible, lengths).named("sequence_lens");
}

Value as_rows(Value x, int64_t axes) {
  const auto rest = x.shape().begin() + axes;
  const Dim rows = Type{x.dtype(), {x.shape().begin(), rest}}.elements();
  return reshape(x, joined({rows}, {rest, x.shape().end()}));
}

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

Value index_of_tuples(Value x, Value tuples) {
  const int64_t axes =
      tuples.rank() > 0 ? Integer(tuples.shape().back()).number().value_or(-1) : -1;
  if (axes < 0 || axes > x.rank() || tuples.type().is_float()) {
    throw Error("{} cannot index {}", describe(tuples), describe(x));
  }
  const Shape shape = without_last(tuples.shape());
  if (axes == 0) return zeros({DType::kI64, shape});
  tuples = cast(tuples, DType::kI64);
  Values places;
  for (int64_t axis = 0; axis < axes; ++axis) {
    places.push_back(
        indices_from_start(reshape(slice(tuples, -1, axis, 1), shape), x.shape()[axis]));
  }
  return flat_index(x.shape(), places);
}

}  // namespace lmc::onnx
