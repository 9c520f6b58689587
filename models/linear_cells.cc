#include "models/linear_cells.h"

#include <cmath>

#include "compiler/builder/layers.h"
#include "compiler/builder/ragged.h"
#include "compiler/ops/checks.h"
#include "support/arithmetic.h"
#include "support/format.h"

namespace lmc::models {
namespace {

/// Time steps start between 0.001 and 0.1, and rates of decay between 1 and 16, as in Mamba.
const Fill kStepBias = uniform(std::log(0.001), std::log(0.1));
const Fill kLogRate = uniform(0, std::log(16));

/// With one more axis, of 1, at the end.
Value column(Value x) { return reshape(x, joined(x.shape(), {1})); }

/// Zeros in the padding, which may hold NaN. `run` does this for itself, but not for what is
/// around.
Value unpadded(const Layer& layer, Value x) {
  return layer.options.lengths ? mask_padding(x, layer.options.lengths) : x;
}

/// x W', with W as the layer's "weight_NAME".
Value project(const Layer& layer, std::string_view name, Value x, const Dim& width) {
  return linear(x, layer.parameter(strf("weight_{}", name), {width, x.shape().back()}));
}

/// The SiLU of a causal convolution over each channel's last four steps.
Value short_convolution(const Layer& layer, Value xs) {
  constexpr int64_t kTaps = 4;
  const Dim width = xs.shape()[2];
  const Value taps = layer.parameter("weight_conv", {kTaps, width}, uniform(-0.5, 0.5));
  return silu(
      layer.run({layer.state("window", {kTaps - 1, width})}, {xs}, [&](Value past, Value x) {
        const Value window = concat({past, reshape(x, {x.shape()[0], 1, width})}, 1);
        return Values{slice(window, 1, 1, kTaps - 1), sum(window * taps, {1})};
      }));
}

Value read(Value s, Value key) { return einsum("bhk,bhkv->bhv", {key, s}); }
Value outer(Value key, Value value) { return einsum("bhk,bhv->bhkv", {key, value}); }
Value unit_length(Value x) { return x * rsqrt(sum(x * x, {-1}, kKeepAxes) + 1e-6); }

/// What stands around each recurrence on a matrix. Its sequences are [steps, batch, heads, width].
class Mixer {
 public:
  explicit Mixer(const Layer& layer)
      : width(layer.head_width()),
        layer_(layer),
        heads_(layer.settings.heads),
        x_(unpadded(layer, layer.input)) {
    const Value all = project(layer, "qkv", x_, 3 * layer.hidden());
    const auto [queries, keys, values] = split<3>(short_convolution(layer, all));
    q = by_head(queries);
    k = by_head(keys);
    v = by_head(values);
  }

  /// A projection of the input with a bias, `count` for each head.
  Value gate(std::string_view name, int64_t count, Fill bias = filled_with(0)) const {
    const Dim rows = heads_ * count;
    const Value product = project(layer_, name, x_, rows);
    return by_head(product + layer_.parameter(strf("bias_{}", name), {rows}, bias));
  }
  /// Mamba's time steps, and the logarithms of their decays.
  std::pair<Value, Value> steps_and_decays() const {
    const Value dt = softplus(gate("dt", 1, kStepBias));
    return {dt, -exp(layer_.parameter("log_rate", {heads_, 1}, kLogRate)) * dt};
  }
  Value state(std::string_view name, const Shape& shape) const {
    return layer_.state(name, joined({heads_}, shape));
  }
  Value matrix() const { return state("s", {width, width}); }

  /// Normalises what each head has read, gates it, and mixes the heads.
  Value output(Value reads) const {
    constexpr double kEpsilon = 1e-5;
    const Value normal =
        rms_norm(reads, layer_.parameter("gain", {width}, filled_with(1)), kEpsilon);
    const Value gate = silu(project(layer_, "z", x_, layer_.hidden()));
    return unpadded(layer_,
                    project(layer_, "out", reshape(normal, gate.shape()) * gate, layer_.hidden()));
  }

  const int64_t width;
  Value q, k, v;

 private:
  Value by_head(Value x) const {
    return reshape(x,
                   {x.shape()[0], x.shape()[1], heads_, x.shape()[2].divided_by(heads_).value()});
  }

  const Layer& layer_;
  const int64_t heads_;
  const Value x_;
};

// The step of Mamba-2 and of gated linear attention. g has one log-decay, or one for each key.
Values decay_and_write(Value s, Value q, Value k, Value v, Value g) {
  s = column(exp(g)) * s + outer(k, v);
  return {s, read(s, q)};
}

}  // namespace

// Feng et al. 2024: a GRU whose gates do not see h.
Value min_gru(const Layer& layer) {
  const Value weight = layer.parameter("weight_ih", {2 * layer.hidden(), layer.input_width()});
  const Value bias = layer.parameter("bias_ih", {2 * layer.hidden()});
  return layer.run({layer.state("h")}, [&](Value h, Value x) {
    const auto [z, candidate] = split<2>(linear(x, weight, bias));
    return Values{h + sigmoid(z) * (candidate - h)};
  });
}

// Gu and Dao 2023.
Value mamba(const Layer& layer) {
  constexpr int64_t kModes = 16;
  const Dim inner = 2 * layer.hidden();
  const Value xs = unpadded(layer, layer.input);
  const Value u = short_convolution(layer, project(layer, "u", xs, inner));
  const Value low_rank = project(layer, "dt_low", u, ceil_div(layer.units, 16));
  const Value dt = softplus(project(layer, "dt", low_rank, inner) +
                            layer.parameter("bias_dt", {inner}, kStepBias));
  const Value rates = -exp(layer.parameter("log_rate", {inner, kModes}, kLogRate));
  const auto [bs, cs] = split<2>(project(layer, "bc", u, 2 * kModes));
  const auto step = [&](Value h, Value x, Value delta, Value b, Value c) {
    h = exp(column(delta) * rates) * h + einsum("bd,bn->bdn", {delta * x, b});
    return Values{h, einsum("bdn,bn->bd", {h, c})};
  };
  const Value read = layer.run({layer.state("h", {inner, kModes})}, {u, dt, bs, cs}, step);
  const Value y = read + layer.parameter("skip", {inner}, filled_with(1)) * u;
  const Value gate = silu(project(layer, "z", xs, inner));
  return unpadded(layer, project(layer, "out", y * gate, layer.hidden()));
}

// Dao and Gu 2024.
Value mamba2(const Layer& layer) {
  const Mixer m(layer);
  const auto [dt, g] = m.steps_and_decays();
  return m.output(layer.run({m.matrix()}, {m.q, m.k, dt * m.v, g}, decay_and_write));
}

// Yang et al. 2024.
Value gla(const Layer& layer) {
  const Mixer m(layer);
  const Value g = log_sigmoid(m.gate("g", m.width)) / 16;
  return m.output(layer.run({m.matrix()}, {m.q, m.k, m.v, g}, decay_and_write));
}

// Yang et al. 2025: the state forgets what it knew of a key before it learns the new value.
Value gated_delta(const Layer& layer) {
  const Mixer m(layer);
  const Value g = m.steps_and_decays().second;
  const Value beta = sigmoid(m.gate("beta", 1));
  const auto step = [](Value s, Value q, Value k, Value v, Value log_decay, Value rate) {
    s = column(exp(log_decay)) * s;
    s = s + outer(k, rate * (v - read(s, k)));
    return Values{s, read(s, q)};
  };
  return m.output(
      layer.run({m.matrix()}, {unit_length(m.q), unit_length(m.k), m.v, g, beta}, step));
}

// Peng et al. 2025: the decay and the rate of erasing are vectors.
Value rwkv7(const Layer& layer) {
  const Mixer m(layer);
  const Value g = -std::exp(-0.5) * sigmoid(m.gate("g", m.width, uniform(-6, -1)));
  const Value beta = sigmoid(m.gate("beta", m.width));
  const auto step = [](Value s, Value q, Value k, Value v, Value log_decay, Value rate) {
    const Value erased = unit_length(k);
    s = column(exp(log_decay)) * s - outer(rate * erased, read(s, erased)) + outer(rate * k, v);
    return Values{s, read(s, q)};
  };
  return m.output(layer.run({m.matrix()}, {m.q, m.k, m.v, g, beta}, step));
}

// Beck et al. 2024. The input gate is exp(i), so s and its normaliser n are kept divided by exp(m).
// That cancels in the output, but a later call goes on from all three.
Value mlstm(const Layer& layer) {
  const Mixer m(layer);
  const Value is = m.gate("i", 1);
  const Value gs = log_sigmoid(m.gate("f", 1, uniform(3, 6)));
  const auto step = [](Value s, Value n, Value last_peak, Value q, Value k, Value v, Value i,
                       Value g) {
    const Value peak = stop_gradient(maximum(g + last_peak, i));
    const Value keep = exp(g + last_peak - peak);
    k = exp(i - peak) * k;
    s = column(keep) * s + outer(k, v);
    n = keep * n + k;
    return Values{s, n, peak, read(s, q) / maximum(abs(sum(n * q, {-1}, kKeepAxes)), exp(-peak))};
  };
  const Values states{m.matrix(), m.state("n", {m.width}), m.state("m", {1})};
  return m.output(layer.run(states, {m.q, m.k / std::sqrt(m.width), m.v, is, gs}, step));
}

}  // namespace lmc::models
