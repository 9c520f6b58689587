#pragma once

#include <vector>

#include "compiler/analysis/axis_follower.h"

namespace lmc {

/// A scan cut into smaller ones that never meet, along axes such as its batch and its heads.
class Tasks {
 public:
  /// Cuts until a task's largest value suits the L1 cache, as far as that is possible.
  explicit Tasks(Scan scan);

  Dim count() const;
  /// Whether it is too large for one task, and could not be cut.
  bool is_whole_and_large() const;
  /// Of a value of the body, in one task.
  Type part_type(Value value) const;

  /// What the body's value `like` comes from, such as a sequence, as [tasks, ...]. A task's part is
  /// the whole along an axis that the value lacks.
  Value divide(Value whole, Value like) const;
  /// The inverse, for a result of that shape.
  Value join(Value parts, Value like, const Shape& whole) const;

 private:
  struct Cut {
    AxisFollower::Places places;
    Dim count;
    int64_t block;
  };

  /// A whole tensor is its parts after a reshape and a transpose.
  struct Arrangement {
    Shape split;
    Axes order;  ///< an axis for each cut, and then those of a part
    Shape part;
  };

  Arrangement arrange(const Shape& whole, Value like) const;
  Shape counts() const;
  void cut_other_carries(AxisFollower::Places& places, const Dim& extent) const;
  bool repeats_little(const Cut& cut) const;

  Scan scan_;
  std::vector<Cut> cuts_;
};

/// The carry, or the value that follows from the carries, with the most elements. Null without one.
Value largest_state(Scan scan);

}  // namespace lmc
