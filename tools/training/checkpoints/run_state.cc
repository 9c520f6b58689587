#include "tools/training/checkpoints/run_state.h"

#include <utility>

namespace lmc {

void LossCurve::add(const Point& point) {
  constexpr size_t kMostPoints = 400;
  if (points.empty() || points.back().batches >= batches_per_point) points.emplace_back();
  Point& last = points.back();
  last = {point.epoch, last.loss_sum + point.loss_sum, last.batches + point.batches};
  if (points.size() <= kMostPoints) return;
  batches_per_point *= 2;
  for (const Point& finer : std::exchange(points, {})) add(finer);
}

Effort RunState::total_effort() const {
  Effort total = effort;
  for (const EpochRecord& record : history) {
    total.items += record.effort.items;
    total.seconds += record.effort.seconds;
  }
  return total;
}

}  // namespace lmc
