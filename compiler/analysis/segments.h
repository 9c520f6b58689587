#pragma once

#include <functional>
#include <set>
#include <unordered_map>

#include "compiler/ops/scan.h"

namespace lmc {

/// A range of a value's units.
struct Segment {
  int64_t start;
  int64_t width;
};

/// Cuts the values of a scan's body along their units, wherever a slice or a concat cuts them
/// or anything that they meet elementwise.
///
/// Four gates side by side become four segments as wide as the state. One thread can then compute
/// element u of every segment, so the whole body fuses although its values differ in width.
class Segments {
 public:
  /// A value's axes of units, which count as one. By default, that is its last axis.
  using UnitAxes = std::function<Axes(Value)>;
  explicit Segments(Scan scan, UnitAxes unit_axes = {});

  /// One whose width is bounded never is.
  bool is_cut(Value value) const;
  /// A value that is not cut, or not of this body, is one segment.
  std::vector<Segment> of(Value value) const;

 private:
  /// Makes `part`, which lies at `offset` in `whole`, and `whole` agree.
  bool align(Value part, Value whole, const Dim& offset);
  bool propagate(const Node& node);
  bool keeps_units(const Node& node) const;
  Dim width_of(Value value) const;

  UnitAxes unit_axes_;
  std::unordered_map<Value, std::set<int64_t>> cuts_;
};

}  // namespace lmc
