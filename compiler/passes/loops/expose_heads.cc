#include "compiler/passes/loops/expose_heads.h"

#include <algorithm>
#include <ranges>

#include "compiler/analysis/axis_follower.h"
#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/origin.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/custom_gradient.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

Shape leading(Value value) { return {value.shape().begin(), value.shape().end() - 1}; }

/// The extents above 1 into which the shape splits the value's last axis, if it is two or more.
Shape parts_of_last_axis(Value value, const Shape& shape) {
  if (value.rank() == 0 || !value.shape().back().is_static()) return {};
  Shape parts;
  int64_t left = value.shape().back().extent();
  for (const Dim& extent : shape | std::views::reverse) {
    if (left <= 1 || !extent.is_static() || extent == 0 || left % extent.extent() != 0) break;
    if (extent != 1) parts.insert(parts.begin(), extent);
    left /= extent.extent();
  }
  return left == 1 && parts.size() > 1 ? parts : Shape();
}

bool takes_any_shape(const Node& node) {
  const auto is_like_result = [&](Value x) { return x.shape() == node.result().shape(); };
  return (node.op().is_elementwise() || node.is(kCustomGradient) || node.is(kBackwardArgument)) &&
         std::ranges::all_of(node.operands, is_like_result);
}

/// Copies a body from its yields backwards, and moves each split of a last axis to the arguments.
class Splitter {
 public:
  explicit Splitter(const Region& body) : body_(body) {}

  void give(Value argument, Value copy) { copies_[argument] = copy; }

  Value copy_as(Value value, const Shape& shape) {
    if (body_.defines(value) && !copies_.contains(value)) {
      const Node& node = *value.node();
      const Origin origin(node);
      if (node.is(kReshape)) return copy_as(node.operand(0), shape);
      const Shape parts = parts_of_last_axis(value, shape);
      const Value split = parts.empty() ? Value() : copy_split(node, parts);
      if (split) {
        copies_[value] = split;
      } else {
        copy_whole(node);
      }
    }
    const Value copy = lookup(copies_, value);
    return copy.shape() == shape ? copy : reshape(copy, shape);
  }

 private:
  void copy_whole(const Node& node) {
    ValueMap map;
    for (const Value x : inputs(node)) map[x] = copy_as(x, x.shape());
    clone(node, map);
    for (const Value result : node.results()) copies_[result] = map.at(result);
  }

  /// Null if the op cannot work on the parts.
  Value copy_split(const Node& node, const Shape& parts) {
    if (node.body || node.operands.empty()) return {};
    const Shape shape = joined(leading(node.result()), parts);
    if (takes_any_shape(node)) {
      Values operands;
      for (const Value x : node.operands) operands.push_back(copy_as(x, shape));
      const Type type{node.result().dtype(), shape};
      return create(node.op(), operands, node.attributes, type).result();
    }
    const Value x = node.operand(0);
    if (node.is(kBroadcast)) {
      if (x.rank() == 0) return broadcast(copy_as(x, {}), shape);
      const Shape tail = x.shape().back() == 1 ? Shape(parts.size(), 1) : parts;
      return broadcast(copy_as(x, joined(leading(x), tail)), shape);
    }
    if (!node.is(kSlice)) return {};
    if (const int64_t axis = node.integer("axis"); axis != x.rank() - 1)
      return slice(copy_as(x, joined(leading(x), parts)), axis, node.dim("start"), shape[axis]);
    const int64_t width = node.result().shape().back().extent();
    const std::optional<Dim> count = x.shape().back().divided_by(width);
    const std::optional<Dim> place = node.dim("start").divided_by(width);
    if (!count || !place) return {};
    return slice(copy_as(x, joined(leading(x), joined({*count}, parts))), x.rank() - 1, *place, 1);
  }

  const Region& body_;
  ValueMap copies_;  // each in the first shape that was asked of it
};

/// Records the scan with each carry and emit of that flat shape in the split one. Returns what
/// replaces its results, or nothing if the first of the new axes is no axis of heads.
std::optional<Values> record_split(Scan scan, const Shape& flat, const Shape& split) {
  const auto shape_for = [&](Value x) { return x.shape() == flat ? split : x.shape(); };
  Values initials;
  for (size_t i = 0; i < scan.carry_count(); ++i)
    initials.push_back(reshape(scan.initial(i), shape_for(scan.carry(i))));
  Scan copy = Scan::create(scan.steps(), scan.reverse());
  Splitter splitter(scan.body());
  for (size_t i = 0; i < scan.carry_count(); ++i) {
    copy.add_carry(initials[i]);
    splitter.give(scan.carry(i), copy.carry(i).named(scan.carry(i).name()));
  }
  for (size_t i = 0; i < scan.sequence_count(); ++i)
    splitter.give(scan.slice(i), copy.add_sequence(scan.sequence(i)).named(scan.slice(i).name()));

  Values results;
  {
    const InsertionPoint body(copy.body());
    for (size_t i = 0; i < scan.carry_count(); ++i) {
      copy.next(i) = splitter.copy_as(scan.next(i), copy.carry(i).shape());
      results.push_back(copy.final(i));
    }
    // They may meet on the way to an emit, since that work leaves the loop.
    for (size_t i = 0; i < scan.carry_count(); ++i) {
      AxisFollower heads(copy, copy.carry(i), std::ssize(flat) - 1);
      if (scan.carry(i).shape() == flat && heads.find_meeting()) return std::nullopt;
    }
    for (size_t i = 0; i < scan.emit_count(); ++i)
      results.push_back(copy.add_emit(splitter.copy_as(scan.emit(i), shape_for(scan.emit(i)))));
  }
  for (size_t i = 0; i < results.size(); ++i) {
    const Value old = scan.node().result(i);
    results[i] = reshape(results[i].named(old.name()), old.shape());
  }
  return results;
}

std::optional<Values> with_heads(Node& node) {
  if (!node.is(kScan) || keeps_its_work(node) || awaits_differentiation(*node.body))
    return std::nullopt;
  const Scan scan(node);
  const Origin origin(node);
  const ValueSet fed = fed_by_carries(scan);
  const auto carries = scan.body().arguments() | std::views::take(scan.carry_count());
  for (const Node& view : scan.body().nodes) {
    if (!view.is(kReshape) || !fed.contains(view.result())) continue;
    const Value flat = view.operand(0);
    const Shape parts = parts_of_last_axis(flat, view.result().shape());
    if (parts.empty() || std::ranges::count(carries, flat.shape(), &Value::shape) == 0) continue;
    const auto record = [&] {
      return record_split(scan, flat.shape(), joined(leading(flat), parts));
    };
    Region trial;
    if (const InsertionPoint aside(trial); !record()) continue;
    return record();
  }
  return std::nullopt;
}

const RegisteredPass kPass({
    .name = "expose-heads",
    .summary = "give a carry the axis of heads that its step makes by a reshape",
    .run = on_each_function<expose_heads>,
});

}  // namespace

void expose_heads(Function& function) { rewrite(function.body, with_heads); }

}  // namespace lmc
