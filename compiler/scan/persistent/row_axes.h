#pragma once

#include <vector>

#include "compiler/analysis/axis_follower.h"
#include "compiler/analysis/segments.h"

namespace lmc {

/// Which axes of a body's values tell its rows apart: the batch, and any heads. The elements along
/// the other axes are a row's units.
class RowAxes {
 public:
  explicit RowAxes(Scan scan);

  const Dim& batch() const { return batch_; }
  /// The extent of each axis of heads.
  const Shape& heads() const { return heads_; }

  enum class Role { kUnit, kBatch, kHead };
  struct Axis {
    Role role = Role::kUnit;
    size_t head = 0;
  };
  /// Throws Unfit for a value that lacks the batch.
  std::vector<Axis> of(Value value) const;
  /// Its axes of units, but for those of extent 1.
  Axes unit_axes(Value value) const;
  Shape unit_extents(Value value) const;
  /// With heads, gates may lie on an axis of their own before them. The result refers to this.
  Segments segments(Scan scan) const;

 private:
  Dim batch_ = 1;
  Shape heads_;
  std::vector<AxisFollower::Places> places_;  // of the batch and then of the heads, if it has any
};

}  // namespace lmc
