// Ops that rearrange, repeat or drop elements and compute nothing.
#include <algorithm>
#include <numeric>
#include <set>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/runs.h"

namespace lmc {
namespace {

// The operand's element type with the declared shape.
Type reshaped_type(const Node& node) {
  require_operands(node, 1);
  Type type{node.operand(0).dtype(), declared_type(node).shape};
  if (std::ranges::any_of(type.shape, is_known_negative)) {
    reject(node, "{} has a negative extent", type);
  }
  return type;
}

// With a dimension that the operand lacks, the counts can be compared only once both are bound.
bool has_new_dimension(const Type& result, const Type& operand) {
  const auto symbols = [](const Type& type) {
    std::set<std::string> names;
    for (const Dim& dim : type.shape) {
      for (const auto& term : dim.terms()) names.insert(term.first.begin(), term.first.end());
    }
    return names;
  };
  return !std::ranges::includes(symbols(operand), symbols(result));
}

Types infer_reshape(const Node& node) {
  const Type type = reshaped_type(node);
  if (type.elements() != node.operand(0).type().elements() &&
      !has_new_dimension(type, node.operand(0).type())) {
    reject(node, "{} has {} elements, but {} has {}", describe(node.operand(0)),
           node.operand(0).type().elements(), type, type.elements());
  }
  return {type};
}

Values reshape_gradient(const Node& node, const Values& dy) {
  return {reshape(dy[0], node.operand(0).shape())};
}

Dim elements_behind(const Shape& shape, int64_t axis) {
  return Type{.shape = {shape.begin() + axis + 1, shape.end()}}.elements();
}

// An axis is kept if it stays whole, with as many elements behind it.
AxisMap reshape_axes(const Node& node, size_t /*operand*/) {
  const Shape& from = node.operand(0).shape();
  const Shape& to = node.result().shape();
  AxisMap map(from.size());
  for (int64_t axis = 0; axis < std::ssize(from); ++axis) {
    for (int64_t place = 0; place < std::ssize(to); ++place) {
      if (to[place] == from[axis] && elements_behind(to, place) == elements_behind(from, axis))
        map[axis] = AxisUse::kept(place);
    }
  }
  return map;
}

Axes identity_permutation(int64_t rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Types infer_transpose(const Node& node) {
  require_operands(node, 1);
  const Value x = node.operand(0);
  const Axes& permutation = node.axes("permutation");
  if (!std::ranges::is_permutation(permutation, identity_permutation(x.rank()))) {
    reject(node, "[{}] is not an order of the axes of {}", join(permutation, ","), describe(x));
  }
  Type type{x.dtype(), {}};
  for (const int64_t axis : permutation) type.shape.push_back(x.shape()[axis]);
  return {type};
}

Values transpose_gradient(const Node& node, const Values& dy) {
  return {transpose(dy[0], inverted(node.axes("permutation")))};
}

AxisMap transpose_axes(const Node& node, size_t /*operand*/) {
  const Axes& permutation = node.axes("permutation");
  AxisMap map(permutation.size());
  for (int64_t i = 0; i < std::ssize(permutation); ++i) map[permutation[i]] = AxisUse::kept(i);
  return map;
}

Value transpose_all(const Runs& runs) {
  Axes permutation = shifted(runs.node.axes("permutation"));
  permutation.insert(permutation.begin(), 0);
  return transpose(runs.stacked(0), permutation);
}

// For the ops that align trailing axes, and leave alone those whose extent stays.
AxisMap keep_unchanged_axes(const Node& node, size_t operand) {
  const Value x = node.operand(operand);
  const int64_t added = node.result().rank() - x.rank();
  AxisMap map = keep_axes_from(added, x);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (x.shape()[axis] != node.result().shape()[added + axis]) map[axis] = {};
  }
  return map;
}

Types infer_broadcast(const Node& node) {
  const Type type = reshaped_type(node);
  const Value x = node.operand(0);
  const auto stretches = [](const Dim& from, const Dim& to) { return from == to || from == 1; };
  if (x.rank() > type.rank() ||
      !std::equal(x.shape().rbegin(), x.shape().rend(), type.shape.rbegin(), stretches)) {
    reject(node, "cannot stretch {} to {}", describe(x), type.shape);
  }
  return {type};
}

Values broadcast_gradient(const Node& node, const Values& dy) {
  const Value x = node.operand(0);
  const int64_t added = dy[0].rank() - x.rank();
  Axes repeated;
  for (int64_t axis = 0; axis < dy[0].rank(); ++axis) {
    if (axis < added || x.shape()[axis - added] != dy[0].shape()[axis]) repeated.push_back(axis);
  }
  return {reshape(sum(dy[0], repeated), x.shape())};
}

// The axes that it adds must go in behind the runs.
Value broadcast_all(const Runs& runs) {
  const Value x = runs.stacked(0);
  Shape aligned = x.shape();
  aligned.insert(aligned.begin() + 1, runs.shape().size() - aligned.size(), 1);
  return broadcast(reshape(x, aligned), runs.shape());
}

Type with_extent(Type type, int64_t axis, const Dim& extent) {
  type.shape[axis] = extent;
  return type;
}

Types infer_slice(const Node& node) {
  const Type declared = reshaped_type(node);
  const Value x = node.operand(0);
  const int64_t axis = axis_attribute(node, x.type());
  if (declared.rank() != x.rank()) reject(node, "cannot cut {} from {}", declared, describe(x));
  const Dim start = node.dim("start");
  const Dim& size = declared.shape[axis];
  if (is_known_negative(start) || is_known_negative(x.shape()[axis] - start - size)) {
    reject(node, "the range {} to {} is outside axis {} of {}", start, start + size, axis,
           describe(x));
  }
  return {with_extent(x.type(), axis, size)};
}

Values slice_gradient(const Node& node, const Values& dy) {
  const Type& type = node.operand(0).type();
  const int64_t axis = node.integer("axis");
  const Dim before = node.dim("start");
  const Dim after = type.shape[axis] - before - dy[0].shape()[axis];
  Values parts;
  if (before != 0) parts.push_back(zeros(with_extent(type, axis, before)));
  parts.push_back(dy[0]);
  if (after != 0) parts.push_back(zeros(with_extent(type, axis, after)));
  return {concat(parts, axis)};
}

Value slice_all(const Runs& runs) {
  const int64_t axis = runs.node.integer("axis") + 1;
  return slice(runs.stacked(0), axis, runs.node.dim("start"), runs.shape()[axis]);
}

Types infer_concat(const Node& node) {
  require_some_operands(node);
  const Value first = node.operand(0);
  const int64_t axis = axis_attribute(node, first.type());
  Dim total = 0;
  for (Value part : node.operands) {
    if (part.rank() != first.rank() ||
        part.type() != with_extent(first.type(), axis, part.shape()[axis])) {
      reject(node, "cannot join {} and {} along axis {}", describe(first), describe(part), axis);
    }
    total = total + part.shape()[axis];
  }
  return {with_extent(first.type(), axis, total)};
}

Values concat_gradient(const Node& node, const Values& dy) {
  const int64_t axis = node.integer("axis");
  Values gradients;
  Dim start = 0;
  for (Value part : node.operands) {
    gradients.push_back(slice(dy[0], axis, start, part.shape()[axis]));
    start = start + part.shape()[axis];
  }
  return gradients;
}

Value concat_all(const Runs& runs) {
  Values parts;
  for (size_t i = 0; i < runs.operands.size(); ++i) parts.push_back(runs.stacked(i));
  return concat(parts, runs.node.integer("axis") + 1);
}

Types infer_pad(const Node& node) {
  const Type type = reshaped_type(node);
  const auto grows = [](const Dim& from, const Dim& to) { return !is_known_negative(to - from); };
  if (!std::ranges::equal(node.operand(0).shape(), type.shape, grows)) {
    reject(node, "cannot grow {} to {}", describe(node.operand(0)), type.shape);
  }
  return {type};
}

Values pad_gradient(const Node& node, const Values& dy) {
  Value dx = dy[0];
  for (int64_t axis = 0; axis < dx.rank(); ++axis) {
    dx = slice(dx, axis, 0, node.operand(0).shape()[axis]);
  }
  return {dx};
}

Value move_to_shape(const OpDef& op, Value x, Shape shape) {
  if (x.shape() == shape) return x;
  return create(op, {x}, {}, Type{x.dtype(), std::move(shape)}).result();
}

}  // namespace

const RegisteredOp kReshape({
    .name = "reshape",
    .kind = OpKind::kView,
    .infer = infer_reshape,
    .gradient = reshape_gradient,
    .axes = reshape_axes,
    .run_all = [](const Runs& runs) { return reshape(runs.stacked(0), runs.shape()); },
    .linear = Linear::kInAll,
});

const RegisteredOp kTranspose({
    .name = "transpose",
    .kind = OpKind::kView,
    .infer = infer_transpose,
    .gradient = transpose_gradient,
    .axes = transpose_axes,
    .run_all = transpose_all,
    .linear = Linear::kInAll,
});

const RegisteredOp kBroadcast({
    .name = "broadcast",
    .kind = OpKind::kView,
    .infer = infer_broadcast,
    .gradient = broadcast_gradient,
    .axes = keep_unchanged_axes,
    .run_all = broadcast_all,
    .linear = Linear::kInAll,
});

const RegisteredOp kSlice({
    .name = "slice",
    .kind = OpKind::kView,
    .infer = infer_slice,
    .gradient = slice_gradient,
    .axes = keep_unchanged_axes,
    .run_all = slice_all,
    .linear = Linear::kInAll,
});

const RegisteredOp kConcat({
    .name = "concat",
    .kind = OpKind::kJoin,
    .infer = infer_concat,
    .gradient = concat_gradient,
    .axes = keep_unchanged_axes,
    .run_all = concat_all,
    .linear = Linear::kInAll,
});

const RegisteredOp kPad({
    .name = "pad",
    .kind = OpKind::kJoin,
    .infer = infer_pad,
    .gradient = pad_gradient,
    .axes = keep_unchanged_axes,
    .run_all = [](const Runs& runs) { return pad(runs.stacked(0), runs.shape()); },
    .linear = Linear::kInAll,
});

Value reshape(Value x, Shape shape) { return move_to_shape(kReshape, x, std::move(shape)); }

Value broadcast(Value x, Shape shape) { return move_to_shape(kBroadcast, x, std::move(shape)); }

Value pad(Value x, Shape shape) { return move_to_shape(kPad, x, std::move(shape)); }

Value pad(Value x, int64_t axis, const Dim& before, const Dim& after, const Operand& filler) {
  axis = resolve_axis(kPad, x, axis);
  if (is_known_negative(before) || is_known_negative(after)) {
    throw Error("pad: cannot grow {} by {} and {}; slice it instead", describe(x), before, after);
  }
  if (filler.value && filler.value.type() != Type{x.dtype(), {}}) {
    throw Error("pad: the filler of {} must be a scalar of its type, but got {}", describe(x),
                describe(filler.value));
  }
  const auto margin = [&](const Dim& size) {
    const Type type = with_extent(x.type(), axis, size);
    return filler.value ? broadcast(filler.value, type.shape) : constant(filler.number, type);
  };
  Values parts{x};
  if (before != 0) parts.insert(parts.begin(), margin(before));
  if (after != 0) parts.push_back(margin(after));
  return concat(parts, axis);
}

Value transpose(Value x, Axes permutation) {
  for (int64_t& axis : permutation) axis = resolve_axis(kTranspose, x, axis);
  if (permutation == identity_permutation(x.rank())) return x;
  return create(kTranspose, {x}, {{"permutation", std::move(permutation)}}).result();
}

Value transpose(Value x) {
  if (x.rank() != 2) throw Error("transpose: {} is no matrix; give a permutation", describe(x));
  return transpose(x, {1, 0});
}

Value slice(Value x, int64_t axis, const Dim& start, const Dim& size) {
  axis = resolve_axis(kSlice, x, axis);
  if (start == 0 && size == x.shape()[axis]) return x;
  return create(kSlice, {x}, {{"axis", axis}, {"start", start}}, with_extent(x.type(), axis, size))
      .result();
}

Values split(Value x, int64_t parts, int64_t axis) {
  axis = resolve_axis(kSlice, x, axis);
  const std::optional<Dim> size = parts > 0 ? x.shape()[axis].divided_by(parts) : std::nullopt;
  if (!size) {
    throw Error("split: axis {} of {} has no {} equal parts", axis, describe(x), parts);
  }
  Values slices;
  for (int64_t i = 0; i < parts; ++i) slices.push_back(slice(x, axis, *size * i, *size));
  return slices;
}

Value concat(const Values& parts, int64_t axis) {
  if (!parts.empty()) axis = resolve_axis(kConcat, parts[0], axis);
  return parts.size() == 1 ? parts[0] : create(kConcat, parts, {{"axis", axis}}).result();
}

}  // namespace lmc
