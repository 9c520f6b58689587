// The recurrent cells. To add one, write its function and list it at the end.
#include "models/cells.h"

#include <algorithm>
#include <limits>

#include "compiler/builder/layers.h"
#include "models/linear_cells.h"
#include "support/format.h"

namespace lmc::models {
namespace {

struct LstmState {
  Value h;
  Value c;
};

LstmState lstm_step(Value gates, Value c) {
  const auto [i, f, g, o] = split<4>(gates);
  c = sigmoid(f) * c + sigmoid(i) * tanh(g);
  return {.h = sigmoid(o) * tanh(c), .c = c};
}

// PyTorch's nn.LSTM.
Value lstm(const Layer& layer) {
  const Layer::Gates gates = layer.gates(4);
  const auto step = [&](Value h, Value c, Value x) {
    const LstmState next = lstm_step(gates(x, h), c);
    return Values{next.h, next.c};
  };
  return layer.run({layer.state("h"), layer.state("c")}, step);
}

// The recurrent product is normalised, over all four gates together.
Value layer_norm_lstm(const Layer& layer) {
  const Dim rows = 4 * layer.hidden();
  const Value weight_ih = layer.parameter("weight_ih", {rows, layer.input_width()});
  const Value weight_hh = layer.parameter("weight_hh", {rows, layer.hidden()});
  const Value bias = layer.parameter("bias_ih", {rows});
  const Value gain = layer.parameter("gain", {rows}, filled_with(1));
  return layer.run({layer.state("h"), layer.state("c")}, [&](Value h, Value c, Value x) {
    const Value gates = linear(x, weight_ih, bias) + layer_norm(linear(h, weight_hh), gain);
    const LstmState next = lstm_step(gates, c);
    return Values{next.h, next.c};
  });
}

// The gates see the memory: the old one for input and forget, the new one for output.
Value peephole_lstm(const Layer& layer) {
  const Layer::Gates gates = layer.gates(4);
  const Value peep_i = layer.parameter("weight_ci", {layer.hidden()});
  const Value peep_f = layer.parameter("weight_cf", {layer.hidden()});
  const Value peep_o = layer.parameter("weight_co", {layer.hidden()});
  return layer.run({layer.state("h"), layer.state("c")}, [&](Value h, Value c, Value x) {
    const auto [i, f, g, o] = split<4>(gates(x, h));
    c = sigmoid(f + peep_f * c) * c + sigmoid(i + peep_i * c) * tanh(g);
    return Values{sigmoid(o + peep_o * c) * tanh(c), c};
  });
}

// PyTorch's nn.LSTM with proj_size.
Value projected_lstm(const Layer& layer) {
  const int64_t chosen = layer.settings.projection;
  const Dim width = chosen > 0 ? chosen : (layer.units + 1) / 2;
  const Layer::Gates gates = layer.gates(4, width);
  const Value projection = layer.parameter("weight_hr", {width, layer.hidden()});
  return layer.run({layer.state("h", width), layer.state("c")}, [&](Value h, Value c, Value x) {
    const LstmState next = lstm_step(gates(x, h), c);
    return Values{linear(next.h, projection), next.c};
  });
}

// In training a unit sometimes keeps its old state; otherwise it takes the expected value.
Value zoneout_lstm(const Layer& layer) {
  const Layer::Gates gates = layer.gates(4);
  const double rate = layer.settings.zoneout;
  const auto zoneout = [&](Value old, Value next) {
    if (!layer.is_training) return rate * old + (1 - rate) * next;
    return select(layer.entry.random_mask(old.shape(), rate), old, next);
  };
  return layer.run({layer.state("h"), layer.state("c")}, [&](Value h, Value c, Value x) {
    const LstmState next = lstm_step(gates(x, h), c);
    return Values{zoneout(h, next.h), zoneout(c, next.c)};
  });
}

// Melis et al. 2020: x and h gate each other in turn before an LSTM's step.
Value mogrifier_lstm(const Layer& layer) {
  constexpr int kRounds = 5;
  const Layer::Gates gates = layer.gates(4);
  Values mix;
  for (int round = 1; round <= kRounds; ++round) {
    Shape shape{layer.input_width(), layer.hidden()};
    if (round % 2 == 0) std::ranges::reverse(shape);
    mix.push_back(layer.parameter(strf("weight_m{}", round), shape));
  }
  return layer.run({layer.state("h"), layer.state("c")}, [&](Value h, Value c, Value x) {
    for (int i = 0; i < kRounds; ++i) {
      Value& gated = i % 2 == 0 ? x : h;
      gated = 2 * sigmoid(linear(i % 2 == 0 ? h : x, mix[i])) * gated;
    }
    const LstmState next = lstm_step(gates(x, h), c);
    return Values{next.h, next.c};
  });
}

// As `gates(x, h)`, where each unit sees only the h of its own head.
Value gates_by_head(const Layer::Gates& gates, Value x, Value h, int64_t heads) {
  if (heads == 1) return gates(x, h);
  const Dim batch = h.shape()[0];
  const Dim width = gates.weight_hh.shape()[1];
  const Value from_input = linear(x, gates.weight_ih, gates.bias_ih + gates.bias_hh);
  const Value weights = reshape(gates.weight_hh, {4, heads, width, width});
  const Value from_h = einsum("bhi,ghoi->bgho", {reshape(h, {batch, heads, width}), weights});
  return from_input + reshape(from_h, from_input.shape());
}

// The scalar cell of xLSTM. Its input gate is exp(i), so the memory c and its
// normaliser n are kept divided by exp(m). That cancels in c / n, so m needs no gradient.
Value slstm(const Layer& layer) {
  constexpr double kLogOfZero = -std::numeric_limits<double>::infinity();
  const Layer::Gates gates = layer.gates(4, layer.head_width());
  const Values states{layer.state("h"), layer.state("c"), layer.state("n"), layer.state("m")};
  return layer.run(states, [&](Value h, Value c, Value n, Value m, Value x) {
    const auto [i, f, z, o] = split<4>(gates_by_head(gates, x, h, layer.settings.heads));
    const Value log_keep = select(n > 0, log_sigmoid(f) + m, kLogOfZero);  // n is 0 at first
    m = stop_gradient(maximum(log_keep, i));
    const Value keep = exp(log_keep - m);
    const Value write = exp(i - m);
    c = keep * c + write * tanh(z);
    n = keep * n + write;
    return Values{sigmoid(o) * (c / n), c, n, m};
  });
}

// PyTorch's nn.GRU, which resets after the recurrent product.
Value gru(const Layer& layer) {
  const Layer::Gates gates = layer.gates(3);
  const auto step = [&](Value h, Value x) {
    const auto [xr, xz, xn] = split<3>(linear(x, gates.weight_ih, gates.bias_ih));
    const auto [hr, hz, hn] = split<3>(linear(h, gates.weight_hh, gates.bias_hh));
    const Value n = tanh(xn + sigmoid(xr + hr) * hn);
    return Values{n + sigmoid(xz + hz) * (h - n)};
  };
  return layer.run({layer.state("h")}, step);
}

// The first GRU, which resets h before its product: two products, one after the other.
Value gru_reset_before(const Layer& layer) {
  const Layer::Gates gates = layer.gates(3);
  const Value weight_rz = slice(gates.weight_hh, 0, 0, 2 * layer.hidden());
  const Value weight_n = slice(gates.weight_hh, 0, 2 * layer.hidden(), layer.hidden());
  return layer.run({layer.state("h")}, [&](Value h, Value x) {
    const auto [xr, xz, xn] = split<3>(linear(x, gates.weight_ih, gates.bias_ih + gates.bias_hh));
    const auto [hr, hz] = split<2>(linear(h, weight_rz));
    const Value n = tanh(xn + linear(sigmoid(xr + hr) * h, weight_n));
    return Values{n + sigmoid(xz + hz) * (h - n)};
  });
}

// PyTorch's nn.RNN.
Value elman(const Layer& layer) {
  const Layer::Gates gates = layer.gates(1);
  return layer.run({layer.state("h")}, [&](Value h, Value x) { return Values{tanh(gates(x, h))}; });
}

}  // namespace

std::span<const Cell> all_cells() {
  static const Cell kCells[] = {
      {"lstm", lstm},
      {"layer-norm-lstm", layer_norm_lstm},
      {"peephole-lstm", peephole_lstm},
      {"projected-lstm", projected_lstm},
      {"zoneout-lstm", zoneout_lstm},
      {"mogrifier-lstm", mogrifier_lstm},
      {"slstm", slstm},
      {"gru", gru},
      {"gru-reset-before", gru_reset_before},
      {"elman", elman},
      {"min-gru", min_gru},
      {"mamba", mamba},
      {"mamba2", mamba2},
      {"gla", gla},
      {"gated-delta", gated_delta},
      {"rwkv7", rwkv7},
      {"mlstm", mlstm},
  };
  return kCells;
}

}  // namespace lmc::models
