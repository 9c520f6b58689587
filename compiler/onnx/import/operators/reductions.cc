// Operators that reduce along axes, or normalise by such a reduction.
#include <algorithm>
#include <numeric>

#include "compiler/builder/layers.h"
#include "compiler/builder/sampling.h"
#include "compiler/builder/scan.h"
#include "compiler/onnx/element_types.h"
#include "compiler/onnx/import/operators/axes.h"
#include "compiler/onnx/import/operators/operators.h"
#include "compiler/ops/checks.h"

namespace lmc::onnx {
namespace {

using Reduction = Value (*)(Value, Axes, Reduced);

Axes axes_from(int64_t first, int64_t rank) {
  Axes axes(rank - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

/// The IR reduces only numbers. Over no elements, the lowest is false and the highest true.
template <Reduction reduce>
Value extreme(Value x, Axes axes, Reduced reduced) {
  if (x.dtype() != DType::kBool) return reduce(x, std::move(axes), reduced);
  return reduce(cast(x, DType::kI32), std::move(axes), reduced) > 0;
}

Value average(Value x, Axes axes, Reduced reduced) {
  if (x.type().is_float()) return mean(x, std::move(axes), reduced);
  const Value total = sum(cast(x, DType::kI64), axes, reduced);
  const Value count = sum(constant(1, {DType::kI64, x.shape()}), std::move(axes), reduced);
  return cast(quotient(total, count), x.dtype());
}

/// Where an input's value chooses the axes, each becomes two: one that is kept and one that is
/// reduced. The choice gives one of them the extent 1.
Value reduce_chosen(const Operation& op, Reduction reduce, Value x, const Integers& marks) {
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    Shape apart = x.shape();
    const Dim whole = apart[axis];
    apart[axis] = op.extent(select(marks[axis], 1, whole));
    apart.insert(apart.begin() + axis + 1, op.extent(select(marks[axis], whole, 1)));
    x = reduce(reshape(x, apart), {axis + 1}, Reduced::kDropAxes);
  }
  return x;
}

/// `of_one` is what it makes of an element alone, unless that is the element.
Operator reduction(std::string_view name, Reduction reduce, Value (*of_one)(Value) = nullptr) {
  const auto record = [reduce, of_one](Operation& op) -> Tensors {
    const Value x = op.value(0);
    const bool keeps_axes = op.flag("keepdims", true);
    const bool none_means_none = op.flag("noop_with_empty_axes");
    const Integers named = op.list(1, "axes").value_or(Integers());
    if (named.empty() && none_means_none) return {of_one != nullptr ? of_one(x) : x};
    const Integers marks = named.empty() ? Integers(x.rank(), 1) : mark_axes(op, named, x.rank());

    Axes axes;
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (marks[axis].number() == 1) axes.push_back(axis);
    }
    if (std::ranges::all_of(marks, &Integer::polynomial)) {
      return {reduce(x, axes, keeps_axes ? kKeepAxes : Reduced::kDropAxes)};
    }
    const Value reduced = reduce_chosen(op, reduce, x, marks);
    if (keeps_axes) return {reduced};
    const int64_t rank = x.rank() - std::ssize(named);
    return {op.reshape(reduced, op.shape(unmarked(to_integers(x.shape()), marks, rank)))};
  };
  return {name, 2, record};
}

// The IR has no such reduction, and exporters need it only to count a shape's elements.
Tensors product_of_list(Operation& op) {
  const Value list = op.value(0);
  if (list.rank() != 1 || !may_decide_shapes(list.type())) {
    throw Error("only the product of a shape, or of a like list of integers, is supported");
  }
  const Integers axes = op.list(1, "axes").value_or(Integers());
  const bool keeps_axes = op.flag("keepdims", true);
  if (op.flag("noop_with_empty_axes") && axes.empty()) return {list};
  mark_axes(op, axes, 1);
  Value product = constant(1, {list.dtype(), {1}});
  for (int64_t i = 0; i < list.shape()[0].extent(); ++i) product = product * slice(list, 0, i, 1);
  return {keeps_axes ? product : reshape(product, {})};
}

Tensors running_sum(Operation& op) {
  const Value x = op.value(0);
  const Integers axes = op.elements(1);
  if (axes.size() != 1 || !axes[0].number()) throw Error("the axis must be one constant");
  const int64_t axis = resolve_axis(*axes[0].number(), x.rank());
  const bool reverse = op.flag("reverse");
  const Value sums = cumsum(x, axis, reverse);
  if (!op.flag("exclusive")) return {sums};
  const int64_t after = reverse ? 1 : 0;
  return {slice(pad(sums, axis, 1 - after, after), axis, after, x.shape()[axis])};
}

// The IR has no sort. An element's place is the count of those that beat it, which takes n^2
// comparisons and no memory. PyTorch sorts a batch by length with this.
Tensors top_k(Operation& op) {
  const int64_t last = op.input(0).type.rank() - 1;
  const int64_t axis = resolve_axis(op.integer("axis").value_or(-1), last + 1);
  const Integers count = op.has_input(1) ? op.elements(1) : Integers{op.required_integer("k")};
  if (count.size() != 1) throw Error("K must be one number");
  op.flag("sorted");  // if not, any order will do
  const Value x = move_axis(op.value(0), axis, last);
  const Dim size = x.shape().back();
  op.require(!less(size, count[0]), "K must not exceed the axis");

  const Shape rows = without_last(x.shape());
  const auto across = [&](Value list) { return reshape(list, joined(rows, {1, size})); };
  const Value own = reshape(x, joined(rows, {size, 1}));
  const Type pairs{DType::kI64, {size, size}};
  // As in PyTorch, NaN is larger than any number. Equal elements keep their order.
  const auto exceeds = [](Value a, Value b) { return select(equal(b, b), equal(a <= b, 0), 0); };
  const bool wants_largest = op.flag("largest", true);
  const Value is_better = wants_largest ? exceeds(across(x), own) : exceeds(own, across(x));
  const Value is_worse = wants_largest ? exceeds(own, across(x)) : exceeds(across(x), own);
  const Value beats = select(iota(pairs, 1) < iota(pairs, 0), equal(is_worse, 0), is_better);
  const Value places = sum(cast(beats, DType::kI64), {-1});

  const Type picks{DType::kI64, {op.extent(count[0]), size}};
  const Value is_there = equal(across(places), iota(picks, 0));
  const Value indices = max(select(is_there, iota(picks, 1), 0), {-1});
  const Value values = sum(select(is_there, across(x), 0), {-1});
  return {move_axis(values, last, axis), move_axis(indices, last, axis)};
}

Tensors index_of_largest(Operation& op) {
  const Value x = op.value(0);
  const int64_t axis = resolve_axis(op.integer("axis").value_or(0), x.rank());
  if (op.flag("select_last_index")) throw Error("select_last_index=1 is not supported");
  const Value index = cast(argmax(move_axis(x, axis, x.rank() - 1)), DType::kI64);
  Shape kept = x.shape();
  kept[axis] = 1;
  return {op.flag("keepdims", true) ? reshape(index, kept) : index};
}

/// Before opset 13, all axes from `axis` on count as one.
Operator along_axis(std::string_view name, Value (*normalize)(Value, int64_t)) {
  const auto record = [normalize](Operation& op) -> Tensors {
    const Value x = op.value(0);
    const bool flattens = op.opset() < 13;
    const int64_t axis = resolve_axis(op.integer("axis").value_or(flattens ? 1 : -1), x.rank());
    if (!flattens) return {normalize(x, axis)};
    Shape rows(x.shape().begin(), x.shape().begin() + axis);
    rows.push_back(Type{x.dtype(), {x.shape().begin() + axis, x.shape().end()}}.elements());
    return {reshape(normalize(reshape(x, rows), -1), x.shape())};
  };
  return {name, 1, record};
}

Tensors layer_normalization(Operation& op) {
  const DType dtype = op.input(0).type.dtype;
  const DType stash = to_dtype(op.integer("stash_type").value_or(to_element_type(DType::kF32)));
  const Value x = cast(op.value(0), dtype == DType::kF64 ? dtype : stash);
  const Axes axes = axes_from(resolve_axis(op.integer("axis").value_or(-1), x.rank()), x.rank());
  const Value center = mean(x, axes, kKeepAxes);
  const Value deviation = x - center;
  const double epsilon = op.number("epsilon").value_or(1e-5);
  const Value scale = rsqrt(mean(deviation * deviation, axes, kKeepAxes) + epsilon);
  op.align({x, op.value(1)});
  const Value y = cast(deviation * scale, dtype) * op.value(1);
  return {op.has_input(2) ? y + op.value(2) : y, cast(center, stash), cast(scale, stash)};
}

/// So that it broadcasts along axis 1 of the first input.
Value per_channel(const Operation& op, Value list) {
  const Type& type = op.input(0).type;
  Shape channels(type.rank() - resolve_axis(1, type.rank()), 1);
  channels[0] = type.shape[1];
  return op.reshape(list, channels);
}

Tensors batch_normalization(Operation& op) {
  if (op.flag("training_mode")) {
    throw Error("training_mode is not supported: export the model in evaluation mode");
  }
  op.number("momentum");  // bears only on that mode
  const Value x = op.value(0);
  const Value variance = per_channel(op, op.fixed_value(4));
  const Value scale = rsqrt(variance + op.number("epsilon").value_or(1e-5));
  const Value normal = (x - per_channel(op, op.fixed_value(3))) * scale;
  const Value y = normal * per_channel(op, op.value(1));
  return {y + per_channel(op, op.value(2))};
}

Tensors instance_normalization(Operation& op) {
  const Value x = widened(op.value(0));
  const Axes axes = axes_from(resolve_axis(2, x.rank()), x.rank());
  const Value deviation = x - mean(x, axes, kKeepAxes);
  const Value variance = mean(deviation * deviation, axes, kKeepAxes);
  const Value normal = deviation * rsqrt(variance + op.number("epsilon").value_or(1e-5));
  const Value y = normal * per_channel(op, widened(op.value(1)));
  return {cast(y + per_channel(op, widened(op.value(2))), op.input(0).type.dtype)};
}

}  // namespace

Operators reduction_operators() {
  return {reduction("ReduceSum", sum),
          reduction("ReduceMean", average),
          reduction("ReduceMax", extreme<max>),
          reduction("ReduceMin", extreme<min>),
          reduction("ReduceL2", norm, [](Value x) { return abs(x); }),
          reduction("ReduceLogSumExp", logsumexp),
          {"ReduceProd", 2, product_of_list},
          {"CumSum", 2, running_sum},
          {"ArgMax", 1, index_of_largest},
          {"TopK", 2, top_k},
          along_axis("Softmax", softmax),
          along_axis("LogSoftmax", log_softmax),
          {"LayerNormalization", 3, layer_normalization},
          {"InstanceNormalization", 3, instance_normalization},
          {"BatchNormalization", 5, batch_normalization}};
}

}  // namespace lmc::onnx
