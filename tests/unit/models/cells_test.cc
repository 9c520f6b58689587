// Each cell against its published equations, written out on plain numbers.
#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <map>
#include <valarray>

#include "compiler/ir/op_def.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"
#include "models/stock.h"
#include "support/format.h"
#include "tools/reference/interpreter.h"
#include "tools/reference/samples.h"

namespace lmc::testing {
namespace {

using Vector = std::valarray<double>;

constexpr size_t kHidden = 6;
constexpr size_t kHeads = 2;
constexpr size_t kHeadWidth = kHidden / kHeads;
constexpr int64_t kVocab = 5;

bool has_matrix(std::string_view cell) {
  return cell == "mamba2" || cell == "gla" || cell == "gated-delta" || cell == "rwkv7" ||
         cell == "mlstm";
}

Module tiny_model(const std::string& cell, const std::string& layers, const std::string& dropout,
                  bool blocks = false) {
  models::Settings settings{{"cell", cell},     {"hidden", strf("{}", kHidden)},
                            {"layers", layers}, {"dropout", dropout},
                            {"batch", "2"},     {"steps", "4"},
                            {"clip", "1e9"}};
  if (cell == "slstm" || has_matrix(cell)) settings["heads"] = strf("{}", kHeads);
  if (blocks) settings["blocks"] = "true";
  Module model = record_stock_model("ptb-small", settings);
  model.dimensions.at("vocab") = kVocab;
  return model;
}

NamedElements sample_weights(const Module& model) {
  NamedElements weights;
  for (const Global& global : model.globals) {
    if (global.kind != Global::Kind::kParameter) continue;
    const int64_t count = global.type.elements().evaluate(model.dimensions);
    weights[global.name] = sample_floats(global.name, count, -1, 1);
  }
  return weights;
}

Vector logistic(const Vector& x) { return 1.0 / (1.0 + std::exp(-x)); }
Vector swish(const Vector& x) { return x * logistic(x); }
Vector soft_plus(const Vector& x) { return std::log(1.0 + std::exp(x)); }
Vector block(const Vector& x, size_t index, size_t size = kHidden) {
  return x[std::slice(index * size, size, 1)];
}
double dot(const Vector& a, const Vector& b) { return Vector(a * b).sum(); }
Vector unit(const Vector& x) { return x / std::sqrt(dot(x, x) + 1e-6); }
Vector by_rms(const Vector& x, const Vector& gain) {
  return x / std::sqrt(dot(x, x) / static_cast<double>(x.size()) + 1e-5) * gain;
}

Vector times(const Vector& matrix, const Vector& x) {
  Vector y(matrix.size() / x.size());
  for (size_t i = 0; i < matrix.size(); ++i) y[i / x.size()] += matrix[i] * x[i % x.size()];
  return y;
}

struct PlainCell {
  void step(const std::string& cell, const Vector& x) {
    if (has_matrix(cell)) return mixer(cell, x);
    if (cell == "mamba") return mamba(x);
    const Vector input = times(w("weight_ih"), x) + w("bias_ih");
    if (cell == "min-gru") {
      h = (1.0 - logistic(block(input, 0))) * h + logistic(block(input, 0)) * block(input, 1);
      return;
    }
    if (cell == "layer-norm-lstm") return lstm(input + normalized(times(w("weight_hh"), h)));
    if (cell == "projected-lstm") h = Vector(h[std::slice(0, (kHidden + 1) / 2, 1)]);
    const Vector recurrent =
        times(cell == "slstm" ? block_diagonal() : w("weight_hh"), h) + w("bias_hh");
    const Vector gates = input + recurrent;
    if (cell == "lstm") {
      lstm(gates);
    } else if (cell == "projected-lstm") {
      lstm(gates);
      h = times(w("weight_hr"), h);
    } else if (cell == "zoneout-lstm") {
      const PlainCell old = *this;
      lstm(gates);
      h = 0.1 * old.h + 0.9 * h;
      c = 0.1 * old.c + 0.9 * c;
    } else if (cell == "peephole-lstm") {
      c = logistic(block(gates, 1) + w("weight_cf") * c) * c +
          logistic(block(gates, 0) + w("weight_ci") * c) * std::tanh(block(gates, 2));
      h = logistic(block(gates, 3) + w("weight_co") * c) * std::tanh(c);
    } else if (cell == "mogrifier-lstm") {
      Vector gated = x;
      for (int round = 1; round <= 5; ++round) {
        const Vector weight = w(strf("weight_m{}", round));
        if (round % 2 == 1) gated *= 2.0 * logistic(times(weight, h));
        if (round % 2 == 0) h *= 2.0 * logistic(times(weight, gated));
      }
      lstm(times(w("weight_ih"), gated) + w("bias_ih") + times(w("weight_hh"), h) + w("bias_hh"));
    } else if (cell == "slstm") {  // with no stabiliser, which must change nothing
      c = logistic(block(gates, 1)) * c + std::exp(block(gates, 0)) * std::tanh(block(gates, 2));
      n = logistic(block(gates, 1)) * n + std::exp(block(gates, 0));
      h = logistic(block(gates, 3)) * c / n;
    } else if (cell == "gru") {
      gru(gates, block(input, 2) + logistic(block(gates, 0)) * block(recurrent, 2));
    } else if (cell == "gru-reset-before") {
      const Vector reset = logistic(block(gates, 0)) * h;
      gru(gates, block(input + times(w("weight_hh"), reset) + w("bias_hh"), 2));
    } else {
      ASSERT_EQ(cell, "elman") << "a new cell needs its equations here";
      h = std::tanh(gates);
    }
  }

  void lstm(const Vector& gates) {
    c = logistic(block(gates, 1)) * c + logistic(block(gates, 0)) * std::tanh(block(gates, 2));
    h = logistic(block(gates, 3)) * std::tanh(c);
  }

  void gru(const Vector& gates, const Vector& candidate) {
    const Vector z = logistic(block(gates, 1));
    h = (1.0 - z) * std::tanh(candidate) + z * h;
  }

  Vector block_diagonal() const {
    Vector whole(4 * kHidden * kHidden);
    for (size_t row = 0; row < 4 * kHidden; ++row) {
      const size_t first = row * kHidden + row % kHidden / kHeadWidth * kHeadWidth;
      whole[std::slice(first, kHeadWidth, 1)] = block(w("weight_hh"), row, kHeadWidth);
    }
    return whole;
  }

  Vector convolved(const Vector& x) {
    past.insert(past.begin(), x);
    Vector sum(x.size());
    for (size_t age = 0; age < std::min<size_t>(past.size(), 4); ++age)
      sum += block(w("weight_conv"), 3 - age, x.size()) * past[age];
    return swish(sum);
  }

  Vector gate(std::string_view name, const Vector& x) const {
    return times(w(strf("weight_{}", name)), x) + w(strf("bias_{}", name));
  }

  void mamba(const Vector& x) {
    constexpr size_t kModes = 16;
    const Vector u = convolved(times(w("weight_u"), x));
    const Vector dt = soft_plus(gate("dt", times(w("weight_dt_low"), u)));
    const Vector bc = times(w("weight_bc"), u);
    rows.resize(u.size(), Vector(kModes));
    Vector y = w("skip") * u;
    for (size_t i = 0; i < u.size(); ++i) {
      rows[i] *= std::exp(-dt[i] * std::exp(block(w("log_rate"), i, kModes)));
      rows[i] += dt[i] * u[i] * block(bc, 0, kModes);
      y[i] += dot(rows[i], block(bc, 1, kModes));
    }
    h = times(w("weight_out"), y * swish(times(w("weight_z"), x)));
  }

  // Each of `rows` is what a head's matrix holds for one element of the value.
  void mixer(const std::string& cell, const Vector& x) {
    const Vector qkv = convolved(times(w("weight_qkv"), x));
    rows.resize(kHidden, Vector(kHeadWidth));
    Vector reads(kHidden);
    for (size_t head = 0; head < kHeads; ++head) {
      const auto own = [&](const Vector& all) { return block(all, head, all.size() / kHeads); };
      const Vector q = own(block(qkv, 0));
      const Vector k = own(block(qkv, 1));
      const Vector v = own(block(qkv, 2));
      const std::slice units(head * kHeadWidth, kHeadWidth, 1);
      Vector read(kHeadWidth);
      for (size_t i = 0; i < kHeadWidth; ++i) {
        Vector& s = rows[head * kHeadWidth + i];
        if (cell == "gla") {
          s = std::pow(logistic(own(gate("g", x))), 1.0 / 16) * s + k * v[i];
        } else if (cell == "rwkv7") {
          const Vector rate = logistic(own(gate("beta", x)));
          const double known = dot(s, unit(k));
          s *= std::exp(-std::exp(-0.5) * logistic(own(gate("g", x))));
          s += rate * (k * v[i] - unit(k) * known);
        } else if (cell == "mlstm") {  // with no stabiliser, which must change nothing
          const double keep = logistic(gate("f", x))[head];
          const Vector key = std::exp(gate("i", x)[head]) / std::sqrt(kHeadWidth) * k;
          s = keep * s + key * v[i];
          if (i == 0) n[units] = Vector(keep * own(n) + key);
        } else {
          const double dt = soft_plus(gate("dt", x))[head];
          s *= std::exp(-dt * std::exp(w("log_rate")[head]));
          if (cell == "mamba2") s += dt * v[i] * k;
          if (cell == "gated-delta")
            s += logistic(gate("beta", x))[head] * (v[i] - dot(s, unit(k))) * unit(k);
        }
        read[i] = dot(s, cell == "gated-delta" ? unit(q) : q);
      }
      if (cell == "mlstm") read /= std::max(std::abs(dot(own(n), q)), 1.0);
      reads[units] = by_rms(read, w("gain"));
    }
    h = times(w("weight_out"), reads * swish(times(w("weight_z"), x)));
  }

  Vector normalized(const Vector& x) const {
    const auto size = static_cast<double>(x.size());
    const Vector centered = x - x.sum() / size;
    return centered / std::sqrt(Vector(centered * centered).sum() / size + 1e-5) * w("gain");
  }

  Vector tensor(const std::string& name) const {
    return {weights.at(name).data(), weights.at(name).size()};
  }
  Vector w(std::string_view name) const { return tensor(strf("rnn.{}_l0", name)); }

  const NamedElements& weights;
  Vector h = Vector(kHidden);
  Vector c = Vector(kHidden);
  Vector n = Vector(kHidden);
  std::vector<Vector> past = {};
  std::vector<Vector> rows = {};
};

/// `top` gives the decoder's input from a token's embedding.
void expect_predictions(const Module& model, const std::function<Vector(PlainCell&, Vector)>& top) {
  const NamedElements weights = sample_weights(model);
  Interpreter interpreter(model);
  for (const auto& [name, elements] : weights) interpreter.write(name, elements);

  PlainCell plain{weights};
  for (const size_t token : {3, 0, 4, 4, 1, 2}) {
    interpreter.write("predict.token", {static_cast<double>(token)});
    interpreter.run("predict");
    const Vector y = top(plain, block(plain.tensor("encoder.weight"), token));
    Vector p = std::exp(times(plain.tensor("decoder.weight"), y) + plain.tensor("decoder.bias"));
    p /= p.sum();
    EXPECT_LT(relative_error(interpreter.read("predict.probabilities"), {begin(p), end(p)}), 1e-12);
  }
}

TEST(Block, AddsTheCellAndAGatedMlpToTheStream) {
  expect_predictions(tiny_model("gla", "1", "0.5", /*blocks=*/true),
                     [](PlainCell& plain, Vector x) {
                       plain.step("gla", by_rms(x, plain.w("cell_gain")));
                       x += plain.h;
                       const Vector up = times(plain.w("mlp_up"), by_rms(x, plain.w("mlp_gain")));
                       x += times(plain.w("mlp_down"), swish(block(up, 0, 16)) * block(up, 1, 16));
                       return by_rms(x, plain.tensor("decoder.gain"));
                     });
}

using EachCell = ::testing::TestWithParam<std::string>;

TEST_P(EachCell, FollowsItsEquationsFromCallToCall) {
  expect_predictions(tiny_model(GetParam(), "1", "0.5"), [](PlainCell& plain, const Vector& x) {
    plain.step(GetParam(), x);
    return plain.h;
  });
}

TEST_P(EachCell, StepsAlongTheGradientOfItsLoss) {
  // Without the blocks' norms, two such layers give a loss too large for finite differences.
  Module model = tiny_model(GetParam(), "2", "0.25", /*blocks=*/GetParam() == "mamba");
  run_pass("differentiate", model, {});
  const NamedElements weights = sample_weights(model);
  const auto train_once = [&](const std::string& moved, const Elements& direction, double amount) {
    Interpreter interpreter(model);
    for (auto [name, elements] : weights) {
      for (size_t i = 0; name == moved && i < elements.size(); ++i) {
        elements[i] += amount * direction[i];
      }
      interpreter.write(name, elements);
    }
    interpreter.write("random.seed", {5});
    interpreter.write("tokens", sample_integers("tokens", 5 * 2, kVocab));
    interpreter.write("learning_rate", {1});
    interpreter.run("train_step");
    return interpreter;
  };

  // `loss` is a mean over the 4 steps, and what is minimised is their sum.
  constexpr double kNudge = 1e-6;
  Interpreter trained = train_once("", {}, 0);
  for (const auto& [name, before] : weights) {
    const Elements direction = sample_floats("along " + name, std::ssize(before), -1, 1);
    const Elements gradient = difference(before, trained.read(name));
    double slope = 0;
    for (size_t i = 0; i < gradient.size(); ++i) slope += gradient[i] * direction[i];
    const double rise = train_once(name, direction, kNudge).read("loss")[0] -
                        train_once(name, direction, -kNudge).read("loss")[0];
    EXPECT_NEAR(slope, 4 * rise / (2 * kNudge), 1e-7) << name;
    EXPECT_GT(std::abs(slope), 1e-5) << name;
  }
}

TEST_P(EachCell, LeavesOnlyRecurrentWorkInItsLoops) {
  if (has_matrix(GetParam()) || GetParam() == "mamba") GTEST_SKIP() << "its loops have no weights";
  Module model = tiny_model(GetParam(), "1", "0.5");
  for (const char* pass : {"bind-dimensions", "hoist-from-scan", "differentiate",
                           "drop-stop-gradients", "simplify", "sink-from-scan"}) {
    run_pass(pass, model, {});
  }
  std::vector<int> products;
  for (const Node& loop : model.function("train_step").body.nodes) {
    if (!loop.body) continue;
    products.push_back(0);
    for (const Node& node : loop.body->nodes) {
      products.back() += node.is(kContract);
      if (node.is(kContract)) {
        EXPECT_FALSE(loop.body->defines(node.operand(1))) << "the weights are not fixed";
      } else if (node.is(kReduceSum)) {
        EXPECT_EQ(node.axes("axes"), Axes{1}) << "a sum over the batch";
      }
    }
  }
  const std::map<std::string, int> counts{
      {"projected-lstm", 2}, {"gru-reset-before", 2}, {"mogrifier-lstm", 7}, {"min-gru", 0}};
  const int expected = counts.contains(GetParam()) ? counts.at(GetParam()) : 1;
  EXPECT_EQ(products, std::vector<int>(2, expected));
}

INSTANTIATE_TEST_SUITE_P(, EachCell, ::testing::ValuesIn(stock_cells()), [](const auto& test) {
  std::string name = test.param;
  std::ranges::replace(name, '-', '_');
  return name;
});

}  // namespace
}  // namespace lmc::testing
