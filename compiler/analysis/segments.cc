#include "compiler/analysis/segments.h"

#include "compiler/ops/ops.h"

namespace lmc {
namespace {

// Overlapping slices, as in a shift, would otherwise cut a value into single columns.
constexpr size_t kMaxCuts = 32;

Dim last_extent(Value value) { return value.rank() == 0 ? 1 : value.shape().back(); }
int64_t width_of(Value value) { return last_extent(value).extent(); }

bool is_on_last_axis(const Node& node) { return node.integer("axis") == node.result().rank() - 1; }

}  // namespace

Segments::Segments(Scan scan) {
  for (bool changed = true; changed;) {
    changed = false;
    for (const Node& node : scan.body().nodes) changed |= propagate(node);
    for (size_t i = 0; i < scan.carry_count(); ++i)
      changed |= align(scan.carry(i), scan.next(i), 0);
  }
}

bool Segments::align(Value part, Value whole, const Dim& offset) {
  if (!offset.is_static() || !last_extent(part).is_static() || !last_extent(whole).is_static())
    return false;
  const int64_t start = offset.extent();
  bool changed = false;
  const auto cut = [&](Value value, int64_t at) {
    std::set<int64_t>& cuts = cuts_[value];
    if (at > 0 && at < width_of(value) && cuts.size() < kMaxCuts) changed |= cuts.insert(at).second;
  };
  cut(whole, start);
  cut(whole, start + width_of(part));
  for (int64_t at : std::set(cuts_[part])) cut(whole, start + at);
  for (int64_t at : std::set(cuts_[whole])) cut(part, at - start);
  return changed;
}

bool Segments::is_cut(Value value) const {
  return cuts_.contains(value) && !cuts_.at(value).empty();
}

bool Segments::propagate(const Node& node) {
  bool changed = false;
  const bool turns_other_axes = node.is(kTranspose) && node.result().rank() > 0 &&
                                node.axes("permutation").back() == node.result().rank() - 1;
  if (node.op().is_elementwise() || node.is(kPad) || turns_other_axes) {
    for (Value operand : node.operands) changed |= align(operand, node.result(), 0);
  } else if (node.is(kSlice)) {
    changed = align(node.result(), node.operand(0), is_on_last_axis(node) ? node.dim("start") : 0);
  } else if (node.is(kConcat) && is_on_last_axis(node)) {
    Dim start = 0;
    for (Value part : node.operands) {
      changed |= align(part, node.result(), start);
      start = start + last_extent(part);
    }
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
  segments.push_back({start, width_of(value) - start});
  return segments;
}

}  // namespace lmc
