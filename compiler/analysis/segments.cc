#include "compiler/analysis/segments.h"

#include <algorithm>
#include <ranges>

#include "compiler/analysis/node_kinds.h"
#include "compiler/ops/ops.h"

namespace lmc {
namespace {

// Overlapping slices, as in a shift, would otherwise cut a value into single columns.
constexpr size_t kMaxCuts = 32;

Axes last_axis(Value value) { return value.rank() == 0 ? Axes() : Axes{value.rank() - 1}; }

}  // namespace

Segments::Segments(Scan scan, UnitAxes unit_axes)
    : unit_axes_(unit_axes ? std::move(unit_axes) : last_axis) {
  for (bool changed = true; changed;) {
    changed = false;
    for (const Node& node : scan.body().nodes) changed |= propagate(node);
    for (size_t i = 0; i < scan.carry_count(); ++i)
      changed |= align(scan.carry(i), scan.next(i), 0);
  }
}

bool Segments::align(Value part, Value whole, const Dim& offset) {
  if (!offset.is_static() || !width_of(part).is_static() || !width_of(whole).is_static())
    return false;
  const int64_t start = offset.extent();
  bool changed = false;
  const auto cut = [&](Value value, int64_t at) {
    std::set<int64_t>& cuts = cuts_[value];
    if (at > 0 && at < width_of(value).extent() && cuts.size() < kMaxCuts)
      changed |= cuts.insert(at).second;
  };
  cut(whole, start);
  cut(whole, start + width_of(part).extent());
  for (int64_t at : std::set(cuts_[part])) cut(whole, start + at);
  for (int64_t at : std::set(cuts_[whole])) cut(part, at - start);
  return changed;
}

bool Segments::is_cut(Value value) const {
  return cuts_.contains(value) && !cuts_.at(value).empty();
}

Dim Segments::width_of(Value value) const {
  Dim width = 1;
  for (const int64_t axis : unit_axes_(value)) width = width * value.shape()[axis];
  return width;
}

bool Segments::keeps_units(const Node& node) const {
  if (!node.is(kTranspose) && !node.is(kReshape))
    return node.op().is_elementwise() || node.is(kPad);
  const Axes before = unit_axes_(node.operand(0));
  Axes after = unit_axes_(node.result());
  if (node.is(kReshape)) {
    return (std::max(before.size(), after.size()) > 1 || changes_only_ones(node)) &&
           width_of(node.operand(0)) == width_of(node.result());
  }
  for (int64_t& axis : after) axis = node.axes("permutation")[axis];
  return after == before;
}

bool Segments::propagate(const Node& node) {
  bool changed = false;
  if (keeps_units(node)) {
    for (Value operand : node.operands) changed |= align(operand, node.result(), 0);
  }
  if (!node.is(kSlice) && !node.is(kConcat)) return changed;

  const Value whole = node.is(kSlice) ? node.operand(0) : node.result();
  const int64_t axis = node.integer("axis");
  const Axes units = unit_axes_(whole);
  if (std::ranges::count(units, axis) == 0)
    return node.is(kSlice) && align(node.result(), whole, 0);
  if (axis != units.front()) return false;
  Dim start = node.is(kSlice) ? node.dim("start") : 0;
  for (const int64_t inner : units | std::views::drop(1)) start = start * whole.shape()[inner];
  for (Value part : node.is(kSlice) ? Values{node.result()} : node.operands) {
    changed |= align(part, whole, start);
    start = start + width_of(part);
  }
  return changed;
}

std::vector<Segment> Segments::of(Value value) const {
  std::vector<Segment> segments;
  int64_t start = 0;
  if (const auto found = cuts_.find(value); found != cuts_.end()) {
    for (int64_t cut : found->second) {
      segments.push_back({start, cut - start});
      start = cut;
    }
  }
  segments.push_back({start, width_of(value).extent() - start});
  return segments;
}

}  // namespace lmc
