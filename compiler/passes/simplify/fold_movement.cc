#include "compiler/passes/simplify/fold_movement.h"

#include <algorithm>

#include "compiler/analysis/constants.h"
#include "compiler/ir/bounds.h"
#include "compiler/ops/ops.h"

namespace lmc {
namespace {

/// Whether it has elements, and a number of them along the axis.
bool has_known_elements(Value value, int64_t axis) {
  const Dim elements = value.type().elements();
  const bool is_known = elements.is_static() || (elements.bounds() && !may_vanish(elements));
  return is_known && elements != 0 && value.shape()[axis].is_static();
}

bool has_known_parts(const Node& concat) {
  const int64_t axis = concat.integer("axis");
  return has_known_elements(concat.result(), axis) &&
         std::ranges::all_of(concat.operands, [&](Value x) { return x.shape()[axis].is_static(); });
}

/// The scalar that `x` repeats, or null.
Value broadcast_scalar(Value x) {
  const Node* node = x.made_by(kBroadcast);
  return node && node->operand(0).rank() == 0 ? node->operand(0) : Value();
}

Value fold_reshape(const Node& node) {
  const Node* inner = node.operand(0).made_by(kReshape);
  return inner ? reshape(inner->operand(0), node.result().shape()) : Value();
}

Value fold_transpose(const Node& node) {
  Axes permutation = node.axes("permutation");
  if (std::ranges::is_sorted(permutation)) return node.operand(0);
  const Node* inner = node.operand(0).made_by(kTranspose);
  if (!inner) return {};
  for (int64_t& axis : permutation) axis = inner->axes("permutation")[axis];
  return transpose(inner->operand(0), permutation);
}

Value fold_broadcast(const Node& node) {
  const Node* inner = node.operand(0).made_by(kBroadcast);
  return inner ? broadcast(inner->operand(0), node.result().shape()) : Value();
}

/// Where each part of a concat starts along its axis, and where the last one ends.
std::vector<int64_t> boundaries(const Node& concat) {
  std::vector<int64_t> offsets = {0};
  for (Value part : concat.operands) {
    offsets.push_back(offsets.back() + part.shape()[concat.integer("axis")].extent());
  }
  return offsets;
}

/// The range [begin, end) along a concat's axis, taken straight from its parts.
Value take(const Node& whole, int64_t begin, int64_t end) {
  const int64_t axis = whole.integer("axis");
  const std::vector<int64_t> offsets = boundaries(whole);
  if (begin == end) return slice(whole.operand(0), axis, 0, 0);
  Values pieces;
  for (size_t i = 0; i < whole.operands.size(); ++i) {
    const int64_t from = std::max(begin, offsets[i]);
    const int64_t to = std::min(end, offsets[i + 1]);
    if (from < to) pieces.push_back(slice(whole.operand(i), axis, from - offsets[i], to - from));
  }
  return pieces.size() == 1 ? pieces[0] : concat(pieces, axis);
}

/// The `op` along that axis that makes x, or null.
const Node* made_along(Value x, const OpDef& op, int64_t axis) {
  const Node* node = x.made_by(op);
  return node && node->integer("axis") == axis ? node : nullptr;
}

Value fold_slice(const Node& node) {
  const Value x = node.operand(0);
  const int64_t axis = node.integer("axis");
  const Dim start = node.dim("start");
  const Dim size = node.result().shape()[axis];
  if (const Node* inner = made_along(x, kSlice, axis)) {
    return slice(inner->operand(0), axis, inner->dim("start") + start, size);
  }
  const Node* whole = made_along(x, kConcat, axis);
  if (!whole || !has_known_parts(*whole) || !has_known_elements(node.result(), axis) ||
      !start.is_static())
    return {};
  return take(*whole, start.extent(), start.extent() + size.extent());
}

/// One value for two neighbouring parts of a concat, or null.
Value join_neighbours(Value a, Value b, int64_t axis) {
  Type type = a.type();
  type.shape[axis] = a.shape()[axis] + b.shape()[axis];
  const std::optional<double> number = constant_value(a);
  const std::optional<double> next = constant_value(b);
  if (number && next && same_bits(*number, *next)) return constant(*number, type);

  const Node* first = made_along(a, kSlice, axis);
  const Node* second = made_along(b, kSlice, axis);
  if (!first || !second || first->operand(0) != second->operand(0) ||
      first->dim("start") + a.shape()[axis] != second->dim("start")) {
    return {};
  }
  return slice(first->operand(0), axis, first->dim("start"), type.shape[axis]);
}

Value fold_concat(const Node& node) {
  const int64_t axis = node.integer("axis");
  Values parts;
  for (Value operand : node.operands) {
    const Node* nested = made_along(operand, kConcat, axis);
    for (Value part : nested ? nested->operands : Values{operand}) {
      const Value joined = parts.empty() ? Value() : join_neighbours(parts.back(), part, axis);
      if (joined) parts.pop_back();
      parts.push_back(joined ? joined : part);
    }
  }
  if (parts.size() == 1) return parts[0];
  return parts == node.operands ? Value() : concat(parts, axis);
}

/// Adds two concats range by range, so that their zeros drop out.
Value fold_sum_of_concats(const Node& node) {
  const Node* a = node.operand(0).made_by(kConcat);
  if (!a) return {};
  const int64_t axis = a->integer("axis");
  const Node* b = made_along(node.operand(1), kConcat, axis);
  if (!b ||
      (std::ranges::none_of(a->operands, is_zero) && std::ranges::none_of(b->operands, is_zero)))
    return {};
  Values sums;
  if (has_known_parts(*a) && has_known_parts(*b)) {
    std::vector<int64_t> cuts;
    std::ranges::set_union(boundaries(*a), boundaries(*b), std::back_inserter(cuts));
    for (size_t i = 1; i < cuts.size(); ++i) {
      const Value left = take(*a, cuts[i - 1], cuts[i]);
      sums.push_back(left + take(*b, cuts[i - 1], cuts[i]));
    }
  } else if (std::ranges::equal(a->operands, b->operands, {}, &Value::type, &Value::type)) {
    for (size_t i = 0; i < a->operands.size(); ++i) sums.push_back(a->operand(i) + b->operand(i));
  }
  return sums.empty() ? Value() : concat(sums, axis);
}

}  // namespace

Value fold_movement(const Node& node) {
  if (node.is(kReshape) || node.is(kBroadcast) || node.is(kSlice) || node.is(kPad)) {
    if (node.operand(0).type() == node.result().type()) return node.operand(0);
  }
  if (node.is(kReshape) || node.is(kTranspose) || node.is(kSlice)) {
    const Value scalar = broadcast_scalar(node.operand(0));
    if (scalar) return broadcast(scalar, node.result().shape());
  }
  if (node.is(kReshape)) return fold_reshape(node);
  if (node.is(kTranspose)) return fold_transpose(node);
  if (node.is(kBroadcast)) return fold_broadcast(node);
  if (node.is(kSlice)) return fold_slice(node);
  if (node.is(kConcat)) return fold_concat(node);
  if (node.is(kAdd)) return fold_sum_of_concats(node);
  return {};
}

}  // namespace lmc
