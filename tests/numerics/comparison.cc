#include "tests/numerics/comparison.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <iostream>
#include <random>
#include <regex>
#include <set>

#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"
#include "support/format.h"
#include "tests/numerics/exercise.h"
#include "tools/check/comparison.h"
#include "tools/reference/interpreter.h"
#include "tools/reference/samples.h"

namespace lmc::testing {
namespace {

using NamedErrors = std::map<std::string, double>;

NamedErrors errors_of(const NamedElements& actual, const NamedElements& expected) {
  NamedErrors errors;
  for (const auto& [name, elements] : expected) {
    errors[name] = relative_error(actual.at(name), elements);
  }
  return errors;
}

/// A head's gate scales all that it reads, which a norm then undoes. What is left of the gradient
/// may be too little to agree with anything, but it can still differ.
bool is_of_a_heads_gate(const std::string& result) {
  return std::regex_search(result, std::regex(R"(\.(\w+_(dt|beta|f|i)|log_rate|m)_l\d)"));
}

/// Fails the test, with a table of every error, if one differs.
Verdict report(const NamedErrors& errors, double tolerance, NamedErrors sensitivities = {}) {
  Verdict worst = Verdict::kAgrees;
  std::string table;
  for (const auto& [name, error] : errors) {
    const Verdict verdict = judge(error, tolerance, sensitivities[name]);
    if (verdict == Verdict::kDiffers || !is_of_a_heads_gate(name)) worst = std::max(worst, verdict);
    table += strf("  {:8.2e} {:8.2e} {} {}\n", error, sensitivities[name],
                  verdict == Verdict::kDiffers ? "!" : " ", name);
  }
  EXPECT_NE(worst, Verdict::kDiffers) << "relative errors and sensitivities:\n" << table;
  const auto& [name, error] =
      *std::ranges::max_element(errors, {}, &NamedErrors::value_type::second);
  std::cout << strf(
      "{}: worst relative error {:.2e}, in {}{}\n",
      ::testing::UnitTest::GetInstance()->current_test_info()->name(), error, name,
      sensitivities[name] > 0 ? strf(", which rounding moves by {:.2e}", sensitivities[name]) : "");
  return worst;
}

/// Errors in a model's inputs leave intact the terms that cancel by its form, as those of a gate's
/// gradient do in front of a norm. Rounding does not.
Interpreter::Disturbance rounded_products(double noise, int draw) {
  return [noise, random = std::mt19937(draw)](const Node& node, Elements& result) mutable {
    if (!node.is(kContract) && !node.is(kMultiply)) return;
    const double size =
        node.is(kContract) ? noise : std::min(noise, rounding_noise(Precision::kF32));
    std::uniform_real_distribution error(-size / 2, size / 2);
    for (double& x : result) x *= node.result().type().is_float() ? 1 + error(random) : 1;
  };
}

Verdict judge_exercise(const Module& model, const NamedElements& actual, double tolerance,
                       double noise) {
  Interpreter interpreter(model);
  const NamedElements expected = exercise(model, interpreter, &actual);
  const NamedErrors errors = errors_of(actual, expected);
  const auto is_past = [&](const auto& named) { return named.second > tolerance; };
  NamedErrors sensitivities;
  for (int draw = 0; draw < kPerturbations && noise > 0 && std::ranges::any_of(errors, is_past);
       ++draw) {
    Interpreter rounding(model, rounded_products(noise, draw));
    Perturbed twin(model, rounding, noise, draw);
    for (const auto& [name, move] : errors_of(exercise(model, twin, &actual), expected)) {
      sensitivities[name] = std::max(sensitivities[name], move);
    }
  }
  return report(errors, tolerance, sensitivities);
}

}  // namespace

void expect_close(const NamedElements& actual, const NamedElements& expected, double tolerance) {
  report(errors_of(actual, expected), tolerance);
}

void expect_language_model_matches(const std::function<Module()>& record,
                                   const std::function<CompiledModule(Module)>& compile,
                                   double tolerance, double noise) {
  Module whole = record();
  const Verdict verdict = judge_over_fewer_steps(whole, [&](const Bindings& fewer) {
    const auto shortened = [&] {
      Module model = record();
      for (const auto& [name, extent] : fewer) model.dimensions.at(name) = extent;
      return model;
    };
    CompiledModule compiled = compile(shortened());
    Module model = shortened();
    run_pass("differentiate", model, {});
    return judge_exercise(model, exercise(model, compiled), tolerance, noise);
  });
  EXPECT_NE(verdict, Verdict::kInconclusive) << "even the fewest steps cannot be judged";
}

double noise_for(const std::string& cell, Precision precision) {
  const std::set<std::string> normalised{"layer-norm-lstm", "gated-delta", "mamba2", "mlstm"};
  return normalised.contains(cell) ? rounding_noise(precision) : 0;
}

void expect_matches_interpreter(const std::function<Module()>& record, const BackEnd& back_end) {
  Module module = record();
  CompiledModule compiled(record(), back_end.options());
  Interpreter reference(module);
  for (const Finding& finding :
       compare_executors(module, compiled, reference, {back_end.precision, back_end.tolerance()}))
    EXPECT_FALSE(finding.differs()) << finding.explain();
}

void output_with_gradients(EntryPoint& entry, const Values& results, const Values& sources) {
  Value loss = constant(0, {DType::kF32});
  int count = 0;
  for (const Value y : results) {
    entry.output(strf("result{}", count), y);
    loss = loss + sum(y * entry.input(strf("probe{}", count++), y.type()));
  }
  for (const Value each : gradient(loss, sources)) entry.output(strf("gradient{}", count++), each);
}

NamedElements results_of(const Module& module, Executor&& executor) {
  const Function& function = module.functions.front();
  for (const Value x : function.body.arguments())
    executor.write(x.name(), sample_floats(x.name(), x.type().elements().extent(), -1, 1));
  executor.run(function.name);
  NamedElements results;
  for (const std::string& name : function.output_names) results[name] = executor.read(name);
  return results;
}

NamedElements interpret(Module module) {
  run_pass("differentiate", module, {});
  return results_of(module, Interpreter(module));
}

std::string identifier(std::string text) {
  std::ranges::replace(text, '-', '_');
  return text;
}

}  // namespace lmc::testing
