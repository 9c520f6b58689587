// Each cell against its published equations, written out on plain numbers.
#include <gtest/gtest.h>

#include <cmath>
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

constexpr size_t kHidden = 3;
constexpr int64_t kVocab = 5;

Module tiny_model(const std::string& cell, const std::string& layers, const std::string& dropout) {
  Module model = record_stock_model("ptb-small", {{"cell", cell},
                                                  {"hidden", strf("{}", kHidden)},
                                                  {"layers", layers},
                                                  {"dropout", dropout},
                                                  {"batch", "2"},
                                                  {"steps", "4"},
                                                  {"clip", "1e9"}});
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
Vector block(const Vector& x, size_t index) { return x[std::slice(index * kHidden, kHidden, 1)]; }

Vector times(const Vector& matrix, const Vector& x) {
  Vector y(matrix.size() / x.size());
  for (size_t i = 0; i < matrix.size(); ++i) y[i / x.size()] += matrix[i] * x[i % x.size()];
  return y;
}

struct PlainCell {
  void step(const std::string& cell, const Vector& x) {
    const Vector input = times(w("weight_ih"), x) + w("bias_ih");
    if (cell == "layer-norm-lstm") return lstm(input + normalized(times(w("weight_hh"), h)));
    if (cell == "projected-lstm") h = Vector(h[std::slice(0, (kHidden + 1) / 2, 1)]);
    const Vector recurrent = times(w("weight_hh"), h) + w("bias_hh");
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
};

using EachCell = ::testing::TestWithParam<std::string>;

TEST_P(EachCell, FollowsItsEquationsFromCallToCall) {
  const Module model = tiny_model(GetParam(), "1", "0.5");
  const NamedElements weights = sample_weights(model);
  Interpreter interpreter(model);
  for (const auto& [name, elements] : weights) interpreter.write(name, elements);

  PlainCell plain{weights};
  for (const size_t token : {3, 0, 4, 4}) {
    interpreter.write("predict.token", {static_cast<double>(token)});
    interpreter.run("predict");
    plain.step(GetParam(), block(plain.tensor("encoder.weight"), token));
    Vector p =
        std::exp(times(plain.tensor("decoder.weight"), plain.h) + plain.tensor("decoder.bias"));
    p /= p.sum();
    EXPECT_LT(relative_error(interpreter.read("predict.probabilities"), {begin(p), end(p)}), 1e-12);
  }
}

TEST_P(EachCell, StepsAlongTheGradientOfItsLoss) {
  Module model = tiny_model(GetParam(), "2", "0.25");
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
  const int expected = GetParam() == "projected-lstm" || GetParam() == "gru-reset-before" ? 2 : 1;
  EXPECT_EQ(products, std::vector<int>(2, expected));
}

INSTANTIATE_TEST_SUITE_P(, EachCell, ::testing::ValuesIn(stock_cells()), [](const auto& test) {
  std::string name = test.param;
  std::ranges::replace(name, '-', '_');
  return name;
});

}  // namespace
}  // namespace lmc::testing
