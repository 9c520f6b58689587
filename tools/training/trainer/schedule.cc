#include "tools/training/trainer/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <string>

#include "models/recipe.h"
#include "tools/compiling/model/properties.h"

namespace lmc {
namespace {

const models::Recipe& usual() {
  static const models::Recipe recipe;
  return recipe;
}

}  // namespace

Schedule::Schedule(const Model& model, std::optional<int64_t> epochs)
    : kind_(kind_of(model)),
      epochs_(epochs ? *epochs : number_property<int64_t>(model, "epochs", usual().epochs, 1)),
      first_rate_(number_property(model, "lr", usual().lr)),
      least_rate_(number_property(model, "min_lr", usual().min_lr)),
      decay_(number_property(model, "decay", usual().decay)),
      decay_after_(number_property(model, "decay_after", usual().decay_after)),
      decay_every_(number_property<int64_t>(model, "decay_every", usual().decay_every, 1)),
      patience_(number_property(model, "patience", usual().patience)),
      warmup_(number_property(model, "warmup", usual().warmup)),
      early_stop_(number_property(model, "early_stop", usual().early_stop)),
      accumulate_(number_property<int64_t>(model, "accumulate", usual().accumulate, 1)),
      average_from_(number_property(model, "average_from", usual().average_from)),
      average_lag_(number_property(model, "average_lag", usual().average_lag)) {
  if (average_from_ == 0 && average_lag_ == 0) first_averaged_epoch_ = 0;
}

Schedule::Kind Schedule::kind_of(const Model& model) {
  const std::string name = model.property("schedule").value_or(usual().schedule);
  if (name == "step") return Kind::kStep;
  if (name == "cosine") return Kind::kCosine;
  if (name == "plateau") return Kind::kPlateau;
  throw Error("the recipe in {} has the schedule '{}': choose from step, cosine, plateau",
              model.path, name);
}

void Schedule::observe(double valid_loss) {
  const bool is_best = !best_epoch_ || valid_loss < lowest_so_far_.back();
  if (is_best) best_epoch_ = epoch();

  epochs_on_plateau_ = is_best ? 0 : epochs_on_plateau_ + 1;
  if (epochs_on_plateau_ > patience_) {
    ++plateaus_;
    epochs_on_plateau_ = 0;
  }

  const int64_t earlier = epoch() - average_lag_;  // epochs before the last `lag`, and this one
  const bool has_stalled =
      average_lag_ == 0 || (earlier > 0 && valid_loss > lowest_so_far_[earlier - 1]);
  lowest_so_far_.push_back(is_best ? valid_loss : lowest_so_far_.back());
  if (!first_averaged_epoch_ && has_stalled && epoch() >= average_from_) {
    first_averaged_epoch_ = epoch();
  }
}

double Schedule::rate(int64_t step, double fraction) const {
  double rate = 0;
  if (kind_ == Kind::kCosine) {
    const double done = (static_cast<double>(epoch()) + fraction) / static_cast<double>(epochs_);
    rate = std::lerp(least_rate_, first_rate_, (1 + std::cos(std::numbers::pi * done)) / 2);
  } else {
    const int64_t falls = kind_ == Kind::kPlateau
                              ? plateaus_
                              : std::max<int64_t>(epoch() - decay_after_, 0) / decay_every_;
    rate = std::max(first_rate_ * std::pow(decay_, falls), least_rate_);
  }
  if (step >= warmup_) return rate;
  return rate * static_cast<double>(step + 1) / static_cast<double>(warmup_);
}

bool Schedule::stops_early() const {
  return early_stop_ > 0 && best_epoch_ && epoch() - 1 - *best_epoch_ >= early_stop_;
}

}  // namespace lmc
