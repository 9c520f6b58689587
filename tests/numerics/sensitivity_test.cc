// A model that multiplies its rounding errors must not excuse a plan that is wrong.
#include "tools/check/sensitivity.h"

#include <gtest/gtest.h>

#include <cmath>

#include "compiler/builder/builder.h"
#include "compiler/builder/layers.h"
#include "compiler/builder/optimizers.h"
#include "compiler/builder/scan.h"
#include "compiler/passes/pass.h"
#include "tests/harness/back_end.h"
#include "tools/check/comparison.h"
#include "tools/check/compiled_module.h"
#include "tools/reference/interpreter.h"

namespace lmc::testing {
namespace {

/// The logistic map, which is chaotic at this rate. `one` is 1, but for a wrong plan.
Module logistic_map(const Bindings& dimensions, double one) {
  Builder model;
  const Dim steps = model.dimension("steps", dimensions.empty() ? 100 : dimensions.at("steps"));
  model.entry_point("iterate", [&](EntryPoint& entry) {
    const Value rate = entry.parameter("rate", {8}, filled_with(3.9));
    const auto step = [&](Value x) { return Step{{rate * x * (one - x)}}; };
    const Value start = entry.input("start", rate.type());
    entry.output("last", scan({start}, {}, step, {.steps = steps}).carries[0]);
  });
  return model.finish();
}

std::vector<Verdict> verdicts_on(double one) {
  const BackEnd back_end{kCpu, Precision::kF32};
  const ComparisonOptions options{.precision = back_end.precision,
                                  .tolerance = back_end.tolerance(),
                                  .ranges = {{"start", {0.1, 0.9}}},
                                  .noise = rounding_noise(back_end.precision)};
  std::vector<Verdict> verdicts;
  Module whole = logistic_map({}, 1);
  judge_over_fewer_steps(whole, [&](const Bindings& fewer) {
    CompiledModule subject(logistic_map(fewer, one), back_end.options());
    Module model = logistic_map(fewer, 1);
    run_pass("bind-dimensions", model, {});
    Interpreter reference(model);
    return verdicts.emplace_back(
        worst_verdict(compare_executors(model, subject, reference, options)));
  });
  return verdicts;
}

TEST(Chaos, ARightPlanPassesOverFewerSteps) {
  const std::vector<Verdict> verdicts = verdicts_on(1);
  EXPECT_EQ(verdicts.front(), Verdict::kInconclusive);
  EXPECT_EQ(verdicts.back(), Verdict::kAgrees);
}

TEST(Chaos, APlanThatIsSlightlyWrongFails) {
  const std::vector<Verdict> verdicts = verdicts_on(0.9999);
  EXPECT_EQ(verdicts.front(), Verdict::kInconclusive);
  EXPECT_EQ(verdicts.back(), Verdict::kDiffers);
}

/// A softmax ignores a number that is added to all its logits, so `shift` has a gradient of zero
/// but for rounding. `scale` is 1, but for a wrong plan.
Module shifted_softmax(double scale) {
  Builder model;
  model.entry_point("train_step", [&](EntryPoint& entry) {
    const Value bias = entry.parameter("bias", {16, 7}, uniform(-1, 1));
    const Value shift = entry.parameter("shift", {16, 1}, uniform(-1, 1));
    const Value odds = exp(bias + shift);
    const Value loss =
        sum(odds / sum(odds, {1}, Reduced::kKeepAxes) * entry.input("x", bias.type()));
    const Values gradients = gradient(loss, {bias, shift});
    // One state holds both, as for the gates of a cell.
    const Value both = entry.parameter("both", {16, 8}, uniform(-1, 1));
    const Value rate = entry.input("learning_rate", {DType::kF32}) * scale;
    adam(entry, {both}, {concat(gradients)}, rate);
  });
  return model.finish();
}

Verdict verdict_on(double scale) {
  const BackEnd back_end{kCpu, Precision::kF32};
  CompiledModule subject(shifted_softmax(scale), back_end.options());
  Module model = shifted_softmax(1);
  run_pass("differentiate", model, {});
  Interpreter reference(model);
  return worst_verdict(compare_executors(model, subject, reference,
                                         {.precision = back_end.precision,
                                          .tolerance = back_end.tolerance(),
                                          .noise = rounding_noise(back_end.precision)}));
}

TEST(VanishingGradient, AdamIsJudgedFromItsOwnAverages) {
  EXPECT_EQ(verdict_on(1), Verdict::kAgrees);
  EXPECT_NE(verdict_on(1.001), Verdict::kAgrees);
}

TEST(Judge, ExcusesOnlyWhatRoundingExplains) {
  EXPECT_EQ(judge(9e-5, 1e-4, 0), Verdict::kAgrees);
  EXPECT_EQ(judge(2e-4, 1e-4, 1e-6), Verdict::kDiffers);
  EXPECT_EQ(judge(2e-4, 1e-4, 1e-4), Verdict::kAgrees);
  EXPECT_EQ(judge(5e-4, 1e-4, 1e-4), Verdict::kInconclusive);
  EXPECT_EQ(judge(0.01, 1e-4, 1e-4), Verdict::kDiffers);
  EXPECT_EQ(judge(0.01, 1e-4, 0.5), Verdict::kInconclusive);
  EXPECT_EQ(judge(INFINITY, 1e-4, INFINITY), Verdict::kDiffers);
}

}  // namespace
}  // namespace lmc::testing
