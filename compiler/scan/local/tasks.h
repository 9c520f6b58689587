#pragma once

#include <vector>

#include "compiler/analysis/axis_follower.h"

namespace lmc {

/// An axis along which a scan falls apart into smaller ones, as its batch and its heads do.
struct Cut {
  AxisFollower::Places places;
  Dim extent;
  int64_t block = 1;  ///< the indices that one task has; it divides the extent

  Dim count() const { return extent.divided_by(block).value(); }
};

/// Those among the axes of `largest_state`, in order.
std::vector<Cut> find_cuts(Scan scan);

/// The carry, or the value that follows from the carries, with the most elements. Null without one.
Value largest_state(Scan scan);

/// A scan cut into smaller ones that never meet.
struct Tasks {
  std::vector<Cut> cuts;

  Shape counts() const;
  Dim count() const;
  /// Of a value of the body, in one task.
  Type part_type(Value value) const;
  int64_t part_elements(Value value) const { return part_type(value).elements().bound(); }

  /// What the body's value `like` comes from, such as a sequence, as [counts..., part...]. A task's
  /// part is the whole along an axis that the value lacks.
  Value divide(Value whole, Value like) const;
  /// The inverse, for a result of that shape.
  Value join(Value parts, Value like, const Shape& whole) const;
};

}  // namespace lmc
