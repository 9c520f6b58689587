#include "compiler/scan/persistent/row_axes.h"

#include <algorithm>

#include "compiler/analysis/wide_values.h"
#include "compiler/ir/origin.h"
#include "compiler/scan/strategy.h"

namespace lmc {

// A carry's last axis is for units, even if those never meet.
RowAxes::RowAxes(Scan scan) {
  if (scan.carry_count() == 0) throw Unfit("it has no carry");
  Value state;
  for (size_t i = 0; i < scan.carry_count(); ++i) {
    const Value carry = scan.carry(i);
    if (!state || (carry.rank() > state.rank() && !is_accumulator(scan, i))) state = carry;
    if (carry.rank() > 0) batch_ = carry.shape()[0];
  }
  for (int64_t axis = 1; axis + 1 < state.rank(); ++axis) {
    if (!state.shape()[axis].is_static()) continue;
    if (auto places = AxisFollower(scan, state, axis).find_cuts()) {
      heads_.push_back(state.shape()[axis]);
      places_.push_back(std::move(*places));
    }
  }
  if (heads_.empty()) return;
  batch_ = state.shape()[0];
  std::optional<AxisFollower::Places> rows = AxisFollower(scan, state, 0).find_cuts();
  if (!rows && batch_ != 1) throw Unfit("the rows of {} meet", as_written(state));
  places_.insert(places_.begin(), std::move(rows).value_or(AxisFollower::Places()));
}

std::vector<RowAxes::Axis> RowAxes::of(Value value) const {
  std::vector<Axis> axes(value.rank());
  const bool is_followed = !heads_.empty() && places_[0].contains(value);
  const int64_t batch = is_followed ? places_[0].at(value) : 0;
  const bool has_batch = value.rank() > 0 && value.shape()[batch] == batch_;
  if (value.type().elements() == 0 || (value.rank() > 0 && !has_batch && heads_.empty())) {
    throw Unfit("{} is {}, not [batch, units] with a batch of {}", as_written(value), value.type(),
                batch_);
  }
  if (has_batch) axes[batch].role = Role::kBatch;
  for (size_t i = 0; i < heads_.size(); ++i) {
    if (const auto place = places_[i + 1].find(value); place != places_[i + 1].end())
      axes[place->second] = {Role::kHead, i};
  }
  return axes;
}

Axes RowAxes::unit_axes(Value value) const {
  Axes axes;
  for (int64_t axis = 0; const Axis each : of(value)) {
    if (each.role == Role::kUnit && value.shape()[axis] != 1) axes.push_back(axis);
    ++axis;
  }
  return axes;
}

Shape RowAxes::unit_extents(Value value) const {
  Shape extents;
  for (const int64_t axis : unit_axes(value)) extents.push_back(value.shape()[axis]);
  return extents;
}

Segments RowAxes::segments(Scan scan) const {
  if (heads_.empty()) return Segments(scan);
  return Segments(scan, [this](Value value) { return unit_axes(value); });
}

}  // namespace lmc
