// What the host knows of a training run. The device's tensors are the rest.
#pragma once

#include <cstdint>
#include <vector>

#include "tools/training/tasks/task.h"

namespace lmc {

/// Training steps alone: no validation, and no checkpoints.
struct Effort {
  int64_t items = 0;
  double seconds = 0;

  double items_per_second() const { return static_cast<double>(items) / seconds; }
};

/// A line of metrics.jsonl.
struct EpochRecord {
  int64_t epoch = 0;  ///< counted from 1
  int64_t steps = 0;  ///< since the run's start
  double learning_rate = 0;
  Figures train;
  Figures valid;
  Effort effort;
};

/// The training loss over a whole run, in a bounded number of points.
struct LossCurve {
  struct Point {
    double epoch = 0;  ///< where its batches end
    double loss_sum = 0;
    int64_t batches = 0;
  };

  void add(const Point& point);

  std::vector<Point> points;
  int64_t batches_per_point = 1;
};

struct RunState {
  int64_t step = 0;   ///< updates so far
  int64_t batch = 0;  ///< batches of the present epoch so far
  double learning_rate = 0;
  Effort effort;  ///< in the present epoch
  std::vector<EpochRecord> history;
  LossCurve curve;

  int64_t epoch() const { return std::ssize(history); }
  Effort total_effort() const;
};

}  // namespace lmc
