// Proves that ops keep the rows of a batch, or the steps of a sequence, apart.
#pragma once

#include <optional>
#include <unordered_map>

#include "compiler/ir/axis_map.h"

namespace lmc {

/// Follows some number of places, such as the rows of a batch, from the leading axes of a few
/// values through the ops that use them. A value that has the places is [before, places, behind]
/// in row-major order, and its elements at a place are computed from that place alone.
class Places {
 public:
  explicit Places(Dim count) : count_(std::move(count)) {}

  /// The value starts with the places.
  void add(Value value) { before_[value] = 1; }
  bool are_in(Value value) const { return before_.contains(value); }
  bool lead(Value value) const { return are_in(value) && before_.at(value) == 1; }

  /// Takes nodes in order. Returns the node, or one in its body, if that may move anything from
  /// one place to another, and otherwise null.
  const Node* follow(Node& node);

  /// `flags`, one for each place, in a shape that broadcasts to that of a value that has them.
  Value spread(Value flags, Value like) const;

 private:
  /// The axes from `first` up to `last`, which hold the places.
  struct Span {
    size_t first;
    size_t last;
  };

  Span span_of(Value value) const;
  /// What lies before the places in a value of that shape, where `axes` says which of its axes each
  /// of x's becomes. Nothing if they do not stay whole.
  std::optional<Dim> moved(Value x, const AxisMap& axes, const Shape& shape) const;
  /// False if the value has them elsewhere already, or `before` is nothing.
  bool place(Value value, const std::optional<Dim>& before);
  bool pass(Value from, Value to, int64_t shift);
  const Node* follow_scan(Node& node);

  Dim count_;
  std::unordered_map<Value, Dim> before_;
};

}  // namespace lmc
