#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tools/compiling/model/model.h"

namespace lmc {

/// The learning rate, and when to start averaging and to stop. It follows from the model's
/// properties and the validation losses so far, so a resumed run only has to show it those again.
class Schedule {
 public:
  /// `epochs` replaces the model's.
  Schedule(const Model& model, std::optional<int64_t> epochs);

  int64_t epochs() const { return epochs_; }
  int64_t batches_per_update() const { return accumulate_; }

  /// After each epoch.
  void observe(double valid_loss);

  /// For the update that follows `step` others, when `fraction` of the present epoch has passed.
  double rate(int64_t step, double fraction) const;
  /// These epochs count from 0.
  std::optional<int64_t> best_epoch() const { return best_epoch_; }
  std::optional<int64_t> first_averaged_epoch() const { return first_averaged_epoch_; }
  bool stops_early() const;

 private:
  enum class Kind { kStep, kCosine, kPlateau };

  static Kind kind_of(const Model& model);
  int64_t epoch() const { return std::ssize(lowest_so_far_); }

  Kind kind_;
  int64_t epochs_;
  double first_rate_;
  double least_rate_;
  double decay_;
  int64_t decay_after_;
  int64_t decay_every_;
  int64_t patience_;
  int64_t warmup_;
  int64_t early_stop_;
  int64_t accumulate_;
  int64_t average_from_;
  int64_t average_lag_;

  std::vector<double> lowest_so_far_;  // validation loss, after each epoch
  std::optional<int64_t> best_epoch_;
  std::optional<int64_t> first_averaged_epoch_;
  int64_t epochs_on_plateau_ = 0;
  int64_t plateaus_ = 0;
};

}  // namespace lmc
