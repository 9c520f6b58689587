#include "compiler/builder/optimizers.h"

#include <cmath>
#include <functional>
#include <string>
#include <string_view>

#include "support/error.h"

namespace lmc {
namespace {

void require_limit(std::string_view function, double limit) {
  if (limit > 0 && std::isfinite(limit)) return;
  throw Error("{}: the limit must be positive and finite, not {}", function, limit);
}

void require_pairs(std::string_view function, const Values& parameters, const Values& gradients) {
  if (parameters.size() == gradients.size()) return;
  throw Error("{}: there are {} parameters, but {} gradients", function, parameters.size(),
              gradients.size());
}

/// State in the parameter's shape, zero at first. A short float would lose a squared gradient.
Value slot(EntryPoint& entry, std::string_view role, Value parameter) {
  const Node* load = parameter ? parameter.made_by(kLoad) : nullptr;
  if (!load) throw Error("{} is not a parameter, so it cannot be trained", parameter);
  return entry.state(strf("optimizer.{}.{}", role, load->text("global")),
                     {computed_in(parameter.dtype()), parameter.shape()});
}

Value advance(EntryPoint& entry, Value state, Value next) {
  next = cast(next, state.dtype());
  entry.update(state, next);
  return next;
}

/// A rate or a factor is f32, and a parameter in text IR may not be.
Value scaled(const Operand& factor, Value x) {
  return factor.value ? cast(factor.value, x.dtype()) * x : factor * x;
}

/// Moves `state` toward x, and returns where it arrives.
Value moving_average(EntryPoint& entry, Value state, double keep, Operand x) {
  const Operand fresh =
      x.value ? Operand((1 - keep) * x) : Operand((1 - keep) * x.number.nearest());
  return advance(entry, state, keep * state + fresh);
}

Value with_momentum(EntryPoint& entry, Value parameter, Value direction, double momentum) {
  if (momentum == 0) return direction;
  const Value velocity = slot(entry, "momentum", parameter);
  return advance(entry, velocity, momentum * velocity + direction);
}

Value with_decay(Value gradient, Value parameter, double weight_decay) {
  return weight_decay == 0 ? gradient : gradient + weight_decay * widened(parameter);
}

/// Each parameter takes a step against the direction that `rule` gives for it.
Values descend(EntryPoint& entry, const Values& parameters, const Values& gradients,
               const Operand& learning_rate,
               const std::function<Value(Value parameter, Value gradient)>& rule) {
  Values updated;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Value step = scaled(learning_rate, rule(parameters[i], widened(gradients[i])));
    updated.push_back(advance(entry, parameters[i], widened(parameters[i]) - step));
  }
  return updated;
}

Value accumulated_count(EntryPoint& entry) {
  return entry.state("optimizer.accumulated", {DType::kF32});
}

}  // namespace

Value global_norm(const Values& tensors) {
  if (tensors.empty()) throw Error("global_norm: needs at least one tensor");
  Value total;
  for (Value tensor : tensors) {
    tensor = widened(tensor);
    const Value squares = sum(tensor * tensor);
    total = total ? total + squares : squares;
  }
  return sqrt(total).named("global_norm");
}

Values clip_by_global_norm(const Values& gradients, double limit) {
  require_limit("clip_by_global_norm", limit);
  const Value scale = (limit / maximum(global_norm(gradients), limit)).named("clip_scale");
  Values clipped;
  for (Value gradient : gradients)
    clipped.push_back(cast(widened(gradient) * scale, gradient.dtype()));
  return clipped;
}

Values clip_by_norm(const Values& gradients, double limit) {
  require_limit("clip_by_norm", limit);
  Values clipped;
  for (Value gradient : gradients) clipped.push_back(clip_by_global_norm({gradient}, limit)[0]);
  return clipped;
}

Values clip_by_value(const Values& gradients, double limit) {
  require_limit("clip_by_value", limit);
  Values clipped;
  for (Value gradient : gradients) clipped.push_back(minimum(maximum(gradient, -limit), limit));
  return clipped;
}

Values sgd(EntryPoint& entry, const Values& parameters, const Values& gradients,
           Operand learning_rate, const SgdOptions& options) {
  require_pairs("sgd", parameters, gradients);
  return descend(entry, parameters, gradients, learning_rate, [&](Value parameter, Value gradient) {
    gradient = with_decay(gradient, parameter, options.weight_decay);
    const Value velocity = with_momentum(entry, parameter, gradient, options.momentum);
    return options.nesterov ? gradient + options.momentum * velocity : velocity;
  });
}

Values rmsprop(EntryPoint& entry, const Values& parameters, const Values& gradients,
               Operand learning_rate, const RmsPropOptions& options) {
  require_pairs("rmsprop", parameters, gradients);
  return descend(entry, parameters, gradients, learning_rate, [&](Value parameter, Value gradient) {
    gradient = with_decay(gradient, parameter, options.weight_decay);
    const Value square = moving_average(entry, slot(entry, "square", parameter), options.smoothing,
                                        gradient * gradient);
    const Value direction = gradient / (sqrt(square) + options.epsilon);
    return with_momentum(entry, parameter, direction, options.momentum);
  });
}

Values adam(EntryPoint& entry, const Values& parameters, const Values& gradients,
            Operand learning_rate, const AdamOptions& options) {
  require_pairs("adam", parameters, gradients);
  // The moving average of ones is 1 - beta^t, without the digits that this subtraction loses.
  const auto correction = [&entry](const char* name, double beta) {
    return 1 / moving_average(entry, entry.state(name, {DType::kF32}), beta, 1);
  };
  const Value mean_correction = correction("optimizer.mean_weight", options.beta1);
  const Value square_correction = correction("optimizer.square_weight", options.beta2);
  return descend(entry, parameters, gradients, learning_rate, [&](Value parameter, Value gradient) {
    if (!options.decoupled) gradient = with_decay(gradient, parameter, options.weight_decay);
    const Value mean =
        moving_average(entry, slot(entry, "mean", parameter), options.beta1, gradient);
    const Value square =
        moving_average(entry, slot(entry, "square", parameter), options.beta2, gradient * gradient);
    const Value spread = sqrt(scaled(square_correction, square)) + options.epsilon;
    const Value direction = scaled(mean_correction, mean) / spread;
    return options.decoupled ? with_decay(direction, parameter, options.weight_decay) : direction;
  });
}

void track_averages(EntryPoint& entry, const Values& parameters, const Values& updated) {
  require_pairs("track_averages", parameters, updated);
  const Value count = entry.state("optimizer.average.count", {DType::kI64});
  entry.update(count, count + 1);
  const Value share = 1 / maximum(cast(count, DType::kF32), 1);
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Value average = slot(entry, "average.of", parameters[i]);
    entry.update(average, average + scaled(share, widened(updated[i]) - average));
  }
}

void swap_averages(EntryPoint& entry, const Values& parameters) {
  for (Value parameter : parameters) {
    const Value average = slot(entry, "average.of", parameter);
    advance(entry, parameter, average);
    advance(entry, average, parameter);
  }
}

void accumulate_gradients(EntryPoint& entry, const Values& parameters, const Values& gradients) {
  require_pairs("accumulate_gradients", parameters, gradients);
  const Value count = accumulated_count(entry);
  entry.update(count, count + 1);
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Value total = slot(entry, "gradient_sum", parameters[i]);
    entry.update(total, total + widened(gradients[i]));
  }
}

Values take_accumulated_gradients(EntryPoint& entry, const Values& parameters) {
  const Value count = accumulated_count(entry);
  entry.update(count, zeros(count.type()));
  const Value share = 1 / maximum(count, 1);
  Values gradients;
  for (Value parameter : parameters) {
    const Value total = slot(entry, "gradient_sum", parameter);
    entry.update(total, zeros(total.type()));
    gradients.push_back(scaled(share, total));
  }
  return gradients;
}

}  // namespace lmc
