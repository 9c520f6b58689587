// How the axes of an op's operands become those of its result.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/graph.h"

namespace lmc {

/// What becomes of one axis of an operand.
struct AxisUse {
  enum class Kind {
    kKept,     ///< index i of it feeds only index i of one axis of the result
    kMoved,    ///< it is cut, joined, repeated or regrouped, or the op does not say
    kReduced,  ///< all its indices feed each element that any does
    kIndexed,  ///< another operand's values choose among its indices
  };
  Kind kind = Kind::kMoved;
  std::optional<int64_t> to;  ///< the result's axis, if it is kept

  static AxisUse kept(int64_t axis) { return {Kind::kKept, axis}; }
};

/// One use for each axis of an operand.
using AxisMap = std::vector<AxisUse>;

AxisMap axis_map(const Node& node, size_t operand);

/// Keeps every axis, the first as `first`.
AxisMap keep_axes_from(int64_t first, Value operand);

/// Whether an axis of any operand has that use.
bool has_axis(const Node& node, AxisUse::Kind kind);

}  // namespace lmc
