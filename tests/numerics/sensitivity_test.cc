// A model that multiplies its rounding errors must not excuse a plan that is wrong.
#include "tools/check/sensitivity.h"

#include <gtest/gtest.h>

#include <cmath>

#include "compiler/builder/builder.h"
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
