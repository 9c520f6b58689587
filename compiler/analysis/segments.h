#pragma once

#include <set>
#include <unordered_map>

#include "compiler/ops/scan.h"

namespace lmc {

/// A range of a value's last axis.
struct Segment {
  int64_t start;
  int64_t width;
};

/// Cuts the values of a scan's body along their last axis, wherever a slice or a concat cuts them
/// or anything that they meet elementwise.
///
/// Four gates side by side become four segments as wide as the state. One thread can then compute
/// element u of every segment, so the whole body fuses although its values differ in width.
class Segments {
 public:
  explicit Segments(Scan scan);

  /// One whose width is bounded never is.
  bool is_cut(Value value) const;
  /// A value that is not cut, or not of this body, is one segment.
  std::vector<Segment> of(Value value) const;

 private:
  /// Makes `part`, which lies at `offset` in `whole`, and `whole` agree.
  bool align(Value part, Value whole, const Dim& offset);
  bool propagate(const Node& node);

  std::unordered_map<Value, std::set<int64_t>> cuts_;
};

}  // namespace lmc
