// Gradient rules and passes, judged by the interpreter alone.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "compiler/analysis/verify.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/collectives.h"
#include "compiler/ops/cudnn_convolution.h"
#include "compiler/ops/cudnn_layer.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"
#include "tests/ops/cases/case.h"
#include "tools/reference/interpreter.h"
#include "tools/reference/samples.h"

namespace lmc::testing {

void PrintTo(const Case& test_case, std::ostream* out) { *out << test_case.name; }

namespace {

std::vector<Case> all_cases() {
  std::vector<Case> cases;
  for (const Group& group : all_groups()) {
    cases.insert(cases.end(), group.cases.begin(), group.cases.end());
  }
  return cases;
}

/// A case in a module of its own. It is in f64, so that folding a constant rounds nothing.
struct Program {
  Program(const Case& test_case, const std::vector<std::string_view>& passes)
      : recorded(record(test_case, module)) {
    verify_model(module);
    apply("widen-floats");
    for (std::string_view pass : passes) apply(pass);
  }

  void apply(std::string_view pass) { run_pass(pass, module, {.precision = Precision::kF64}); }

  NamedElements results() const {
    Interpreter interpreter(module);
    return run(recorded, interpreter);
  }

  /// An interpreter after one call on `data`.
  Interpreter call(const std::string& entry, const NamedElements& data) const {
    Interpreter interpreter(module);
    for (const auto& [name, elements] : data) interpreter.write(name, elements);
    interpreter.run(entry);
    return interpreter;
  }

  Module module;
  RecordedCase recorded;
};

double dot(const Elements& a, const Elements& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// The loss's slope as one input moves in one direction, by central differences.
double measure_slope(const Program& program, const std::string& input, const Elements& direction) {
  constexpr double kStep = 1e-6;
  const auto loss_at = [&](double distance) {
    NamedElements data = program.recorded.data;
    Elements& moved = data.at(input);
    for (size_t i = 0; i < moved.size(); ++i) moved[i] += distance * direction[i];
    Interpreter interpreter = program.call(program.recorded.forward, data);
    double loss = 0;
    for (const auto& [output, weight] : program.recorded.float_outputs) {
      loss += dot(interpreter.read(output), data.at(weight));
    }
    return loss;
  };
  return (loss_at(kStep) - loss_at(-kStep)) / (2 * kStep);
}

bool has_slope(const Case& test_case) {
  Module module;
  return test_case.is_smooth && !record(test_case, module).backward.empty();
}

std::vector<Case> cases_with_a_slope() {
  std::vector<Case> cases = all_cases();
  std::erase_if(cases, std::not_fn(has_slope));
  return cases;
}

using Gradient = ::testing::TestWithParam<Case>;

// A random direction weighs every element of the gradient at once.
TEST_P(Gradient, MatchesFiniteDifferences) {
  const Program program(GetParam(), {"differentiate"});
  Interpreter derived = program.call(program.recorded.backward, program.recorded.data);
  for (const auto& [input, cotangent] : program.recorded.float_inputs) {
    const Elements gradient = derived.read(cotangent);
    for (const char* seed : {"first direction", "second direction"}) {
      const Elements direction = sample_floats(seed, std::ssize(gradient), -1, 1);
      const double slope = measure_slope(program, input, direction);
      EXPECT_NEAR(dot(gradient, direction), slope, 1e-6 * std::max(1.0, std::abs(slope))) << input;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Gradient, ::testing::ValuesIn(cases_with_a_slope()),
                         ::testing::PrintToStringParamName());

using Passes = ::testing::TestWithParam<Case>;

constexpr double kRounding = 1e-12;

TEST_P(Passes, KeepResultsOneByOne) {
  const NamedElements expected = Program(GetParam(), {"differentiate"}).results();
  for (std::string_view pass : {"bind-dimensions", "drop-stop-gradients", "fold-constants",
                                "eliminate-common-subexpressions", "eliminate-dead-code",
                                "hoist-from-scan", "sink-from-scan", "sparsify-updates"}) {
    const Program after(GetParam(), {"differentiate", pass});
    EXPECT_EQ(mismatches(after.results(), expected, kRounding), "") << pass;
    const Program before(GetParam(), {pass, "differentiate"});
    EXPECT_EQ(mismatches(before.results(), expected, kRounding), "") << pass << ", run first";
  }
}

TEST_P(Passes, KeepResultsInSequence) {
  const NamedElements expected = Program(GetParam(), {"differentiate"}).results();
  Program program(GetParam(), {"bind-dimensions", "hoist-from-scan"});
  for (std::string_view pass :
       {"differentiate", "drop-stop-gradients", "simplify", "hoist-from-scan", "sink-from-scan",
        "simplify", "sparsify-updates", "simplify"}) {
    program.apply(pass);
    ASSERT_EQ(mismatches(program.results(), expected, kRounding), "") << pass;
  }
}

INSTANTIATE_TEST_SUITE_P(, Passes, ::testing::ValuesIn(all_cases()),
                         ::testing::PrintToStringParamName());

/// The ops that the cases' forward entry points apply to floats, or to anything.
std::set<const OpDef*> ops_in(const std::vector<Case>& cases, bool only_floats) {
  std::set<const OpDef*> ops;
  for (const Case& test_case : cases) {
    Module module;
    record(test_case, module);
    walk(module.functions.front().body, [&](Node& node) {
      const auto is_float = [](Value value) { return value.type().is_float(); };
      if (!only_floats || std::ranges::any_of(node.results(), is_float)) ops.insert(&node.op());
    });
  }
  return ops;
}

TEST(Table, CoversEveryOpAndGradientRule) {
  const auto run = ops_in(all_cases(), /*only_floats=*/false);
  const auto differenced = ops_in(cases_with_a_slope(), /*only_floats=*/true);
  for (const OpDef* op : all_ops()) {
    // Only a GPU can run these; tests/numerics checks them.
    if (op == &kCudnnLayer || op == &kCudnnLayerGradient || op == &kPartialProducts ||
        op == &kPartialSoftmax || op == &kCudnnConvolution)
      continue;
    // These need several processes; tests/e2e/test_ranks.py checks them.
    if (op == &kAllReduce || op == &kAllGather) continue;
    EXPECT_TRUE(run.contains(op)) << op->name << " has no case";
    if (!op->gradient) continue;
    EXPECT_TRUE(differenced.contains(op)) << op->name << " has no finite-difference case";
  }
}

}  // namespace
}  // namespace lmc::testing
