#include "compiler/kernel/elements.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/origin.h"
#include "compiler/kernel/literal.h"
#include "compiler/ops/array.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/windows.h"
#include "support/error.h"

namespace lmc {

ScalarId ElementBuilder::element(Value value, const Indices& at) {
  std::pair key{static_cast<const Definition*>(value.definition()), at};
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  const std::optional<ScalarId> stored = leaf(value, at);
  if (!stored && !value.node()) throw InternalError("{} has no place in memory", value);
  return known_[std::move(key)] = stored ? *stored : inline_node(*value.node(), at);
}

ScalarId ElementBuilder::element_apart(Value value, const Indices& at) {
  auto others = std::exchange(known_, {});
  const ScalarId result = element(value, at);
  known_ = std::move(others);
  return result;
}

ScalarId ElementBuilder::inline_node(const Node& node, const Indices& at) {
  const Type& type = node.result().type();
  if (node.op().is_elementwise()) {
    std::vector<ScalarId> operands;
    for (Value operand : node.operands) operands.push_back(element(operand, at));
    return graph_.apply(node.op().formula(type.dtype), std::move(operands), type.dtype);
  }
  if (is_view(node)) return element(node.operand(0), source_of_view(node, at));
  if (node.is(kConstant)) {
    const Dim* extent = std::get_if<Dim>(&node.attributes.at("value"));
    return extent ? graph_.apply("{0}", {graph_.scalar({*extent})}, type.dtype)
                  : graph_.constant(node.exact("value"), type.dtype);
  }
  if (node.is(kArray)) {
    return graph_.apply(table_lookup(elements_of(node), type.dtype),
                        {graph_.scalar(graph_.flatten(at, type.shape))}, type.dtype);
  }
  if (node.is(kIota)) {
    return graph_.apply("{0}", {graph_.scalar(at.at(node.integer("axis")))}, type.dtype);
  }
  if (node.is(kRandom)) {
    return graph_.apply(strf("{}{{0}}, {{1}}, {}u, {{2}})", Scalar::kDraw,
                             static_cast<uint32_t>(node.integer("stream"))),
                        {element(node.operand(0), {}), element(node.operand(1), {}),
                         graph_.scalar(graph_.flatten(at, type.shape))},
                        type.dtype);
  }
  if (node.is(kConcat)) return concatenated(node, at);
  if (node.is(kPad)) return padded(node, at);
  if (node.is(kUnstagger)) return unstaggered(node, at);
  if (node.is(kGather) || node.is(kPick)) return looked_up(node, at);
  // What is left are products and reductions over no elements, which get no storage.
  if (node.operand(0).type().elements() == 0) {
    const std::optional<Reducer> reducer = Reducer::of(node);
    return graph_.constant(reducer ? reducer->identity : 0, type.dtype);
  }
  throw InternalError("{} cannot be computed one element at a time", node);
}

Indices ElementBuilder::source_of_view(const Node& node, Indices at) {
  const Shape& from = node.operand(0).shape();
  if (node.is(kSlice)) {
    const int64_t axis = node.integer("axis");
    at[axis] = at.at(axis) + node.dim("start");
    // In a call where the slice is empty, a concat still asks it for an element, and drops that.
    if (may_vanish(node.result().shape()[axis])) at[axis] = always_clamped(at[axis], from[axis]);
    return at;
  }
  if (node.is(kStagger)) {
    const int64_t taps = node.integer("axis");
    at[taps + 1] = at[taps + 1] * node.integer("stride") + at[taps] * node.integer("dilation");
    return at;
  }
  Indices source(from.size());
  if (node.is(kTranspose)) {
    for (size_t axis = 0; axis < at.size(); ++axis)
      source[node.axes("permutation")[axis]] = at[axis];
  } else if (node.is(kBroadcast)) {
    for (size_t axis = 0; axis < from.size(); ++axis) {
      if (from[axis] != 1) source[axis] = at[at.size() - from.size() + axis];
    }
  } else {
    const Shape& to = node.result().shape();
    for (const auto& [from_begin, from_end, to_begin, to_end] : match_reshaped_axes(from, to)) {
      const Index position = graph_.flatten({at.data() + to_begin, at.data() + to_end},
                                            {to.data() + to_begin, to.data() + to_end});
      std::ranges::copy(
          graph_.unflatten(position, {from.data() + from_begin, from.data() + from_end}),
          source.data() + from_begin);
    }
  }
  return source;
}

// Both sides of a choice are computed, so the side that loses must still stay in bounds.
Index ElementBuilder::clamped(const Index& index, const Dim& extent) {
  const Range range = graph_.range(index);
  const bool is_inside =
      is_surely_at_most(0, range.low) && is_surely_at_most(range.high, extent - 1);
  return is_inside ? index : always_clamped(index, extent);
}

Index ElementBuilder::always_clamped(const Index& index, const Dim& extent) {
  if (extent == 1) return {};
  return graph_.bounded(
      strf("{{0}} < 0 ? 0 : {{0}} < {0} ? {{0}} : {0}", graph_.text_of(extent - 1)),
      graph_.scalar(index), {0, extent - 1});
}

ScalarId ElementBuilder::choose(const Index& index, const Dim& bound, ScalarId below,
                                ScalarId otherwise) {
  return graph_.apply(strf("{{0}} < {} ? {{1}} : {{2}}", graph_.text_of(bound)),
                      {graph_.scalar(index), below, otherwise}, graph_[below].dtype);
}

ScalarId ElementBuilder::concatenated(const Node& node, const Indices& at) {
  const int64_t axis = node.integer("axis");
  const Range reach = graph_.range(at.at(axis));
  ScalarId result = -1;
  Dim start = 0;
  for (Value part : node.operands) {
    const Dim& size = part.shape()[axis];
    const bool is_missed =
        is_surely_at_most(reach.high + 1, start) || is_surely_at_most(start + size, reach.low);
    if (size != 0 && !is_missed) {
      Indices inside = at;
      inside[axis] = clamped(at[axis] + start * -1, size);
      const ScalarId candidate = element(part, inside);
      result = result < 0 ? candidate : choose(at[axis], start, result, candidate);
    }
    start = start + size;
  }
  return result;
}

ScalarId ElementBuilder::padded(const Node& node, const Indices& at) {
  const Shape& extents = node.operand(0).shape();
  const ScalarId zero = graph_.constant(0, node.result().dtype());
  if (product(extents) == 0) return zero;
  Indices inside(at.size());
  for (size_t axis = 0; axis < at.size(); ++axis) inside[axis] = clamped(at[axis], extents[axis]);
  ScalarId result = element(node.operand(0), inside);
  for (size_t axis = 0; axis < at.size(); ++axis) {
    if (inside[axis] != at[axis]) result = choose(at[axis], extents[axis], result, zero);
  }
  return result;
}

ScalarId ElementBuilder::unstaggered(const Node& node, const Indices& at) {
  const int64_t taps = node.integer("axis");
  const Window window = Window::of(node);
  const Dim starts = (node.operand(0).shape()[taps + 1] - 1) * window.stride + 1;
  const Index start = at[taps + 1] + at[taps] * -window.dilation;
  Indices nearest = at;
  nearest[taps + 1] = graph_.quotient(clamped(start, starts), window.stride);
  const ScalarId value = element(node.operand(0), nearest);
  const Index miss = start + nearest[taps + 1] * -window.stride;
  if (miss == Index{}) return value;
  const DType dtype = node.result().dtype();
  return graph_.apply("{0} == 0 ? {1} : {2}",
                      {graph_.scalar(miss), value, graph_.constant(0, dtype)}, dtype);
}

ScalarId ElementBuilder::looked_up(const Node& node, const Indices& at) {
  const Value table = node.operand(0);
  const Value ids = node.operand(1);
  const Shape& extents = table.shape();
  const Dim& limit = node.is(kPick) ? extents.back() : extents.front();
  if (limit == 0) throw Error("{} looks up elements of {}, which has none", node, table);
  const auto after_ids = at.begin() + ids.rank();
  const Index found = checked_index(node, ids, {at.begin(), after_ids}, limit);
  Indices source = node.is(kPick) ? at : Indices(after_ids, at.end());
  source.insert(node.is(kPick) ? source.end() : source.begin(), found);
  return element(table, source);
}

Index ElementBuilder::checked_index(const Node& user, Value ids, const Indices& at,
                                    const Dim& limit) {
  const int code = memory_->fault_code(
      has_place(user)
          ? strf("id {{}} is out of range: {} needs ids from 0 to {}", user.origin, limit - 1)
          : strf("id {{}} in {} is out of range: {} needs ids from 0 to {} for {}", ids, user,
                 limit - 1, user.operand(0)));
  const int fault = graph_.output({.buffer = Memory::kFaultBuffer}, DType::kI64);
  return graph_.bounded(
      strf("checked_index({{0}}, {}, a{}, {})", graph_.text_of(limit), fault, code),
      element(ids, at), {0, limit - 1});
}

}  // namespace lmc
