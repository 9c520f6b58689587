#include "tools/training/trainer/trainer.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "runtime/core/random.h"
#include "support/arithmetic.h"
#include "support/error.h"
#include "tools/common/console.h"
#include "tools/training/trainer/run_report.h"

namespace lmc {
namespace {

using models::Role;

/// Reading the loss waits for the device, so the step loop does it only about this often.
constexpr double kSecondsBetweenLooks = 0.2;
constexpr double kSecondsBetweenDrawings = 3;
constexpr int64_t kUsualCheckpointSeconds = 60;

const char* non_finite(double value) { return std::isnan(value) ? "NaN" : "infinite"; }

double checkpoint_seconds(const RunSetup& setup) {
  return static_cast<double>(setup.flags.checkpoint_every.value_or(kUsualCheckpointSeconds));
}

/// Tells the caller so while it lives.
class Stoppable {
 public:
  explicit Stoppable(Caller& caller) : caller_(caller) { caller_.set_stoppable(true); }
  ~Stoppable() { caller_.set_stoppable(false); }
  Stoppable(const Stoppable&) = delete;
  Stoppable& operator=(const Stoppable&) = delete;

 private:
  Caller& caller_;
};

}  // namespace

Trainer::Trainer(Session& session, Task& task, RunFolder& folder, RunSetup setup, Schedule schedule,
                 RunState state)
    : session_(session),
      task_(task),
      folder_(folder),
      setup_(std::make_shared<RunSetup>(std::move(setup))),
      schedule_(std::move(schedule)),
      state_(std::move(state)),
      max_steps_(setup_->flags.max_steps.value_or(std::numeric_limits<int64_t>::max())),
      rate_input_(session.roles().name_of(Role::kLearningRate)),
      takes_rate_(lmc_plan_find_tensor(&session.plan(), rate_input_.c_str()) != nullptr),
      keeps_averages_(session.has_entry("swap_averages")) {
  if (schedule_.batches_per_update() > 1 && !session.has_entry("apply_gradients")) {
    throw Error("the model has the property accumulate, but no entry point 'apply_gradients'");
  }
  if (const int64_t begun = state_.epoch() + (state_.batch > 0 ? 1 : 0);
      begun > schedule_.epochs()) {
    throw Error("--epochs {}: the run has already reached epoch {}", schedule_.epochs(), begun);
  }
  for (const EpochRecord& record : state_.history) schedule_.observe(record.valid[0].value);
  if (state_.batch > 0) {
    seen_ = {.loss_sum = read(Role::kLossSum), .batches = state_.batch};
  }
}

void Trainer::run() {
  const Stoppable stoppable(session_.caller());
  try {
    while (state_.epoch() < schedule_.epochs() && !schedule_.stops_early() && run_epoch()) {
    }
    finish_run();
  } catch (const Interrupted&) {
    if (state_.step == 0) throw Error("interrupted before the first step");
    save();
    folder_.finish();
    throw Error("interrupted after step {}; go on with `lmrun train --resume {}`", state_.step,
                folder_.path());
  } catch (const Error& error) {
    // Such as a failed launch, after which the device's tensors are not worth saving.
    const bool has_cure = std::string_view(error.what()).find("to fix:") != std::string_view::npos;
    if (has_cure || !folder_.is_claimed()) throw;
    folder_.wait();
    if (!folder_.has_checkpoint()) throw;
    throw Error(
        "{}\n  kept:   the last checkpoint\n"
        "  to fix: see what `lmc doctor` says, and go on with `lmrun train --resume {}`",
        error.what(), folder_.path());
  }
}

const EpochRecord* Trainer::best_epoch() const {
  const std::optional<int64_t> best = schedule_.best_epoch();
  return best ? &state_.history[*best] : nullptr;
}

bool Trainer::ends_on_best() const {
  const bool does =
      stop_ ? is_stop_best_ : best_epoch() == &last_epoch() && !folder_.has_later_best();
  return session_.world().holds_on_first_rank(does, "a step");
}

bool Trainer::run_epoch() {
  batches_ = task_.plan_epoch(session_, runtime::random_bits(setup_->flags.seed, state_.epoch()));
  if (state_.batch == 0) start_epoch();
  for (ProgressBar bar; state_.batch < batches_;) {
    if (state_.step >= max_steps_) return false;
    session_.throw_if_interrupted();
    run_steps();
    show(bar);
    keep_folder_current();
  }
  finish_epoch();
  return true;
}

void Trainer::start_epoch() {
  seen_ = {};
  session_.reset_state_in(models::lasts_one_epoch);
  if (keeps_averages_ && schedule_.first_averaged_epoch() == state_.epoch()) {
    session_.reset_state_in([](Role role) { return role == Role::kAverage; });
    if (state_.step < max_steps_) print_note(strf("averaging from epoch {}", state_.epoch() + 1));
  }
}

void Trainer::run_steps() {
  const Stopwatch clock;
  const int64_t most = std::min(steps_between_looks_, max_steps_ - state_.step);
  int64_t steps = 0;
  do {
    run_update();
  } while (++steps < most && state_.batch < batches_ && !session_.is_interrupted());
  look();
  const double seconds = clock.seconds();
  state_.effort.seconds += seconds;
  const double pause = std::min(kSecondsBetweenLooks, checkpoint_seconds(*setup_));
  const int64_t fitting = 1 + static_cast<int64_t>(pause * static_cast<double>(steps) / seconds);
  steps_between_looks_ = session_.world().of_first_rank(fitting, "a step");
}

void Trainer::run_update() {
  state_.learning_rate = schedule_.rate(state_.step, epoch_fraction());
  const int64_t count = std::min(schedule_.batches_per_update(), batches_ - state_.batch);
  const bool accumulates = schedule_.batches_per_update() > 1;
  double scales = 0;
  for (int64_t i = 0; i < count; ++i) {
    const Task::Batch batch = task_.write_batch(session_, state_.batch++);
    state_.effort.items += batch.items;
    scales += batch.rate_scale;
    if (accumulates) session_.run("train_step");
  }
  const double rate = state_.learning_rate * (scales / static_cast<double>(count));
  if (takes_rate_ && std::exchange(written_rate_, rate) != rate) {
    session_.write_scalar(rate_input_.c_str(), rate);
  }
  session_.run(accumulates ? "apply_gradients" : "train_step");
  ++state_.step;
}

void Trainer::finish_epoch() {
  if (!folder_.is_claimed()) save();
  state_.history.push_back(validate([this](double loss) { folder_.keep_best(session_, loss); }));
  schedule_.observe(state_.history.back().valid[0].value);
  state_.batch = 0;
  state_.effort = {};
}

// A run that stops within an epoch is validated too. That is no part of its checkpoint, so that the
// run goes on as if it had never stopped.
void Trainer::finish_run() {
  if (schedule_.stops_early()) {
    print_note(strf("stopping early: no epoch since {} was better", best_epoch()->epoch));
  }
  save();
  if (state_.batch > 0) {
    stop_ = validate([this](double loss) {
      is_stop_best_ = folder_.keep_best_of_stop(session_, loss, !state_.history.empty());
    });
    folder_.draw(draw_curves(state_, task_, &*stop_));
  }
  folder_.finish();
  if (folder_.has_later_best()) {
    print_note(strf("{} stays: it has better weights, from before the run diverged", kBestFile));
  }
  if (uses_averages()) session_.run("swap_averages");
}

void Trainer::look() {
  const double sum = read(Role::kLossSum);
  if (!std::isfinite(sum)) {
    const auto finite_batches = static_cast<int64_t>(read(Role::kFiniteSteps));
    const int64_t earlier = state_.history.empty() ? 0 : state_.history.back().steps;
    fail_diverged(strf("the loss became {} at step {}", non_finite(sum),
                       earlier + finite_batches / schedule_.batches_per_update() + 1));
  }
  const double epoch = static_cast<double>(state_.epoch()) + epoch_fraction();
  state_.curve.add({epoch, sum - seen_.loss_sum, state_.batch - seen_.batches});
  seen_ = {epoch, sum, state_.batch};
}

void Trainer::keep_folder_current() {
  const bool is_free = !folder_.is_writing();
  const bool is_due =
      !folder_.is_claimed() || since_checkpoint_.seconds() >= checkpoint_seconds(*setup_);
  if (session_.world().holds_on_first_rank(is_free && is_due, "a step")) {
    save();
  } else if (is_free && since_drawing_.seconds() >= kSecondsBetweenDrawings) {
    folder_.draw(draw_curves(state_, task_, nullptr));
    since_drawing_ = {};
  }
}

void Trainer::save() {
  tensors_ = Snapshot::take(session_, Snapshot::Part::kParametersAndState, std::move(tensors_));
  if (const std::optional<std::string> name = tensors_->find_non_finite()) {
    fail_diverged(strf("'{}' is not finite after step {}", *name, state_.step));
  }
  RunFolder::Content content{setup_, state_, tensors_, tensors_,
                             draw_curves(state_, task_, nullptr)};
  if (uses_averages()) {
    with_published_weights(
        [&] { content.weights = Snapshot::take(session_, Snapshot::Part::kParameters); });
  }
  if (!folder_.is_claimed()) {
    for (const EpochRecord& past : state_.history)
      content.metrics += metrics_line(past, task_) + '\n';
  }
  folder_.save(std::move(content));
  since_checkpoint_ = {};
}

EpochRecord Trainer::validate(const std::function<void(double loss)>& keep_best) {
  EpochRecord record{.epoch = state_.epoch() + 1,
                     .steps = state_.step,
                     .learning_rate = state_.learning_rate,
                     .train = training_figures(),
                     .effort = state_.effort};
  with_published_weights([&] {
    record.valid = task_.measure(session_, Split::kValid);
    const double loss = record.valid[0].value;
    if (!std::isfinite(loss)) {
      fail_diverged(strf("the validation loss is {} after step {}", non_finite(loss), state_.step));
    }
    if (best_epoch() == nullptr || loss < best_epoch()->valid[0].value) keep_best(loss);
  });
  print_note(strf("{}  {}", title(), log_line(record, task_)));
  folder_.add_metrics(metrics_line(record, task_));
  return record;
}

bool Trainer::uses_averages() const {
  const std::optional<int64_t> first = schedule_.first_averaged_epoch();
  return keeps_averages_ && first && (state_.epoch() > *first || state_.batch > 0);
}

void Trainer::with_published_weights(const std::function<void()>& action) {
  if (!uses_averages()) return action();
  session_.run("swap_averages");
  try {
    action();
  } catch (const Interrupted&) {
    session_.run("swap_averages");
    throw;
  }
  session_.run("swap_averages");
}

void Trainer::fail_diverged(const std::string& symptom) {
  throw Error(
      "training diverged: {}\n"
      "  kept:   {}\n"
      "  to fix: train again with a lower `--set lr=` or `--set clip=`, and check any starting "
      "weights",
      symptom, folder_.abandon());
}

void Trainer::show(ProgressBar& bar) const {
  const double done = steps_in(state_.batch);
  bar.show({.title = title(),
            .fraction = done / std::min(steps_in(batches_), done + steps_left()),
            .figures = strf("{}  {:.0f} {}/s", to_text(training_figures()),
                            state_.effort.items_per_second(), task_.items()),
            .seconds_left = steps_left() * state_.effort.seconds / done});
}

double Trainer::read(Role role) {
  return session_.read_scalar(session_.roles().name_of(role).c_str());
}

Figures Trainer::training_figures() const {
  return task_.describe_loss(seen_.loss_sum / static_cast<double>(seen_.batches));
}

// Doubles, since --epochs takes counts whose product with an epoch's steps no integer holds.
double Trainer::steps_in(int64_t batches) const {
  return static_cast<double>(ceil_div(batches, schedule_.batches_per_update()));
}

double Trainer::steps_left() const {
  const auto epochs = static_cast<double>(schedule_.epochs() - state_.epoch());
  const auto allowed = static_cast<double>(std::max<int64_t>(max_steps_ - state_.step, 0));
  return std::min(epochs * steps_in(batches_) - steps_in(state_.batch), allowed);
}

double Trainer::epoch_fraction() const {
  return static_cast<double>(state_.batch) / static_cast<double>(batches_);
}

std::string Trainer::title() const {
  const double to_come = std::ceil((steps_in(state_.batch) + steps_left()) / steps_in(batches_));
  return strf("epoch {}/{:.0f}", state_.epoch() + 1, static_cast<double>(state_.epoch()) + to_come);
}

}  // namespace lmc
