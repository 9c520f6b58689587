#pragma once

#include <optional>
#include <unordered_map>

#include "compiler/ops/scan.h"

namespace lmc {

/// Follows one axis of a carry through the body, and through the carries into later steps.
class AxisFollower {
 public:
  /// Which of a value's axes it is.
  using Places = std::unordered_map<Value, int64_t>;

  AxisFollower(Scan scan, Value carry, int64_t axis) : scan_(scan), places_{{carry, axis}} {}

  /// The first node at which two of its indices meet, or null.
  const Node* find_meeting();

  /// If the scan can be cut along the axis into smaller ones with the same body: all the values
  /// that must be cut, those that the body captures too.
  std::optional<Places> find_cuts();

 private:
  bool passes(const Node& node);
  bool passes_back(const Node& node);
  bool cuts_all_of(const Node& rule) const;
  /// False if it has reached another of the value's axes.
  bool reaches(Value value, int64_t axis);

  Scan scan_;
  Places places_;
};

}  // namespace lmc
