#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "tools/common/stopwatch.h"
#include "tools/training/checkpoints/run_folder.h"
#include "tools/training/session/session.h"
#include "tools/training/tasks/task.h"
#include "tools/training/trainer/progress.h"
#include "tools/training/trainer/schedule.h"

namespace lmc {

/// Runs the epochs of any task, validates after each, and keeps the folder up to date.
class Trainer {
 public:
  /// `state` is empty for a new run. For a resumed one, the session has the checkpoint's tensors.
  Trainer(Session& session, Task& task, RunFolder& folder, RunSetup setup, Schedule schedule,
          RunState state);

  /// Leaves a checkpoint in the folder, and the final weights in the session. A stop that the
  /// caller asks for also leaves a checkpoint, and divergence an earlier one; both throw Error.
  void run();

  const RunState& state() const { return state_; }
  /// The epoch in which the run ended, whole or not.
  const EpochRecord& last_epoch() const { return stop_ ? *stop_ : state_.history.back(); }
  /// Null until an epoch is whole.
  const EpochRecord* best_epoch() const;
  /// Whether the final weights are the folder's best, once the run is over.
  bool ends_on_best() const;

 private:
  /// Returns false if --max-steps ends it early.
  bool run_epoch();
  void start_epoch();
  /// Until the next look at the loss.
  void run_steps();
  void run_update();
  void finish_epoch();
  void finish_run();
  /// Waits for the device. Throws if the loss is no longer finite.
  void look();
  void keep_folder_current();
  void save();
  /// Calls `keep_best` if the weights are better than every whole epoch's.
  EpochRecord validate(const std::function<void(double loss)>& keep_best);

  bool uses_averages() const;
  /// Calls `action` while the parameters are the weights to publish: the averages, once those
  /// count.
  void with_published_weights(const std::function<void()>& action);
  [[noreturn]] void fail_diverged(const std::string& symptom);

  void show(ProgressBar& bar) const;
  double read(models::Role role);
  Figures training_figures() const;
  double steps_in(int64_t batches) const;
  double steps_left() const;
  double epoch_fraction() const;
  std::string title() const;

  Session& session_;
  Task& task_;
  RunFolder& folder_;
  std::shared_ptr<const RunSetup> setup_;
  Schedule schedule_;
  RunState state_;
  int64_t max_steps_;
  std::string rate_input_;
  bool takes_rate_;
  bool keeps_averages_;

  int64_t batches_ = 0;    // in the present epoch
  LossCurve::Point seen_;  // of the present epoch, at the last look
  std::optional<double> written_rate_;
  std::optional<EpochRecord> stop_;
  bool is_stop_best_ = false;
  int64_t steps_between_looks_ = 1;
  Stopwatch since_checkpoint_;
  Stopwatch since_drawing_;
  std::shared_ptr<Snapshot> tensors_;
};

}  // namespace lmc
