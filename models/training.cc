#include "models/training.h"

#include <fnmatch.h>

#include <algorithm>
#include <limits>
#include <sstream>
#include <vector>

#include "compiler/builder/optimizers.h"
#include "support/error.h"

namespace lmc::models {
namespace {

using Names = std::vector<std::string>;

constexpr double kUsualMomentum = 0.9;

/// "rnn" covers "rnn.bias_ih_l0", and so does "*_l0".
bool covers(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
         fnmatch((pattern + ".*").c_str(), name.c_str(), 0) == 0;
}

Names unfrozen_names(const Values& parameters, const std::string& freeze, const Roles& roles) {
  Names all;
  for (Value parameter : parameters) {
    const std::string& name = parameter.made_by(kLoad)->text("global");
    if (parameter.type().is_float() && roles.of(name) != Role::kConstant) all.push_back(name);
  }
  if (all.empty()) throw Error("the loss has no parameter to train");
  Names trained = all;
  std::istringstream patterns(freeze);
  for (std::string pattern; std::getline(patterns >> std::ws, pattern, ',');) {
    const auto is_covered = [&pattern](const std::string& name) { return covers(pattern, name); };
    if (std::ranges::none_of(all, is_covered)) {
      throw Error("freeze: '{}' matches none of {}", pattern, join(all, ", "));
    }
    std::erase_if(trained, is_covered);
  }
  if (trained.empty()) throw Error("freeze={} leaves no parameter to train", freeze);
  return trained;
}

Values load_all(EntryPoint& entry, const Names& names) {
  Values values;
  for (const std::string& name : names) values.push_back(entry.global(name));
  return values;
}

Values clip(const Recipe& recipe, const Values& gradients) {
  if (recipe.clip_by == "global-norm") return clip_by_global_norm(gradients, recipe.clip);
  if (recipe.clip_by == "norm") return clip_by_norm(gradients, recipe.clip);
  if (recipe.clip_by == "value") return clip_by_value(gradients, recipe.clip);
  return gradients;
}

/// The name under which to record the one tensor in that role.
std::string name_for(Role role, const Roles& roles) {
  if (std::string name = roles.name_of(role); !name.empty()) return name;
  throw Error("training needs the name '{}', which the model gives another role",
              Roles().name_of(role));
}

Values optimize(EntryPoint& entry, const Recipe& recipe, const Roles& roles,
                const Values& parameters, const Values& gradients) {
  const Value rate = entry.input(name_for(Role::kLearningRate, roles), {DType::kF32});
  const std::string& name = recipe.optimizer;
  if (name == "adam" || name == "adamw") {
    return adam(entry, parameters, gradients, rate,
                {.beta1 = recipe.beta1,
                 .beta2 = recipe.beta2.value_or(AdamOptions().beta2),
                 .epsilon = recipe.epsilon,
                 .weight_decay = recipe.weight_decay,
                 .decoupled = name == "adamw"});
  }
  if (name == "rmsprop") {
    return rmsprop(entry, parameters, gradients, rate,
                   {.smoothing = recipe.beta2.value_or(RmsPropOptions().smoothing),
                    .epsilon = recipe.epsilon,
                    .momentum = recipe.momentum.value_or(0),
                    .weight_decay = recipe.weight_decay});
  }
  const bool has_momentum = name == "momentum" || name == "nesterov";
  return sgd(entry, parameters, gradients, rate,
             {.momentum = has_momentum ? recipe.momentum.value_or(kUsualMomentum) : 0,
              .nesterov = name == "nesterov",
              .weight_decay = recipe.weight_decay});
}

bool averages(const Recipe& recipe) { return recipe.optimizer == "asgd"; }

void update(EntryPoint& entry, const Recipe& recipe, const Roles& roles, const Values& parameters,
            const Values& gradients) {
  const Values updated = optimize(entry, recipe, roles, parameters, clip(recipe, gradients));
  if (averages(recipe)) track_averages(entry, parameters, updated);
}

void note_schedule(Builder& model, const Recipe& recipe) {
  if (recipe.schedule == "plateau" && recipe.decay >= 1) {
    throw Error("schedule=plateau needs a decay below 1, such as --set decay=0.25");
  }
  const auto note = [&model](const char* name, const auto& value) {
    model.property(name, strf("{}", value));
  };
  note("epochs", recipe.epochs);
  note("lr", recipe.lr);
  note("schedule", recipe.schedule);
  note("decay", recipe.decay);
  note("decay_after", recipe.decay_after);
  note("decay_every", recipe.decay_every);
  note("patience", recipe.patience);
  note("min_lr", recipe.min_lr);
  note("warmup", recipe.warmup);
  note("early_stop", recipe.early_stop);
  note("accumulate", recipe.accumulate);
  note("average_from", recipe.average_from);
  note("average_lag", recipe.average_lag);
}

}  // namespace

void record_training(Builder& model, const Recipe& recipe,
                     const std::function<Objective(EntryPoint&)>& objective, const Roles& roles) {
  note_schedule(model, recipe);
  Names trained;
  model.entry_point("train_step", [&](EntryPoint& entry) {
    const auto [minimized, loss] = objective(entry);
    trained = unfrozen_names(entry.parameters(), recipe.freeze, roles);
    const Values parameters = load_all(entry, trained);
    const Values gradients = gradient(minimized, parameters);
    if (recipe.accumulate > 1) {
      accumulate_gradients(entry, parameters, gradients);
    } else {
      update(entry, recipe, roles, parameters, gradients);
    }
    report_training_loss(entry, loss, roles);
  });
  if (recipe.accumulate > 1) {
    model.entry_point("apply_gradients", [&](EntryPoint& entry) {
      const Values parameters = load_all(entry, trained);
      update(entry, recipe, roles, parameters, take_accumulated_gradients(entry, parameters));
    });
  }
  if (averages(recipe)) {
    model.entry_point("swap_averages",
                      [&](EntryPoint& entry) { swap_averages(entry, load_all(entry, trained)); });
  }
}

Value add_to_loss_sum(EntryPoint& entry, const std::string& name, Value loss) {
  const Value earlier = entry.state(name, {DType::kF64});
  const Value total = earlier + cast(loss, DType::kF64);
  entry.update(earlier, total);
  return total;
}

void report_training_loss(EntryPoint& entry, Value loss, const Roles& roles) {
  entry.output("loss", loss);
  // With this count the host can look only now and then, and still name the step that diverged.
  const Value total = add_to_loss_sum(entry, name_for(Role::kLossSum, roles), loss);
  const Value is_finite = abs(total) < std::numeric_limits<double>::infinity();
  const Value finite_steps = entry.state(name_for(Role::kFiniteSteps, roles), {DType::kI64});
  entry.update(finite_steps, finite_steps + cast(is_finite, DType::kI64));
}

}  // namespace lmc::models
