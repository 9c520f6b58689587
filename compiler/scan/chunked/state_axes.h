#pragma once

#include <optional>

#include "compiler/ir/graph.h"

namespace lmc {

/// For each axis of a value, which axis of a matrix state it runs along, or kNone if its extent is
/// 1. The state's axes are numbered in the standard order [batch axes..., keys, values].
class StateAxes {
 public:
  /// Of the state itself.
  StateAxes(const Shape& state, int64_t key_axis, int64_t value_axis);

  /// The state's shape, in the standard order.
  const Shape& whole() const { return whole_; }
  bool has_keys() const;

  /// Those of a node's result, if these are its operand's, and the reverse. Nothing unless the node
  /// is elementwise or a view that only adds, drops, repeats or reorders axes. Going forward, only
  /// the keys may be repeated, and they may be summed.
  std::optional<StateAxes> after(const Node& node) const;
  std::optional<StateAxes> before(const Node& node) const;

  /// The value in the standard order, with an extent of 1 for each axis that it lacks; and back.
  Value standard(Value x) const;
  Value restore(Value standard, const Shape& shape) const;

  friend bool operator==(const StateAxes&, const StateAxes&) = default;

 private:
  static constexpr int64_t kNone = -1;

  int64_t keys() const { return std::ssize(whole_) - 2; }
  Axes present() const;
  std::optional<StateAxes> reshaped(const Shape& from, const Shape& to) const;
  /// Which of the present axes comes at each place of the standard order.
  Axes order() const;

  Shape whole_;
  Axes roles_;
};

}  // namespace lmc
