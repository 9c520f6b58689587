// Seeded random contractions and their gradients, against the interpreter.
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>

#include "compiler/builder/builder.h"
#include "compiler/ir/rewrite.h"
#include "compiler/passes/pass.h"
#include "support/format.h"
#include "tests/harness/back_end.h"
#include "tools/check/comparison.h"
#include "tools/check/compiled_module.h"
#include "tools/reference/interpreter.h"

namespace lmc::testing {
namespace {

using enum Precision;

constexpr int kSeedsInAModule = 12;

/// Up to two axes of each kind, in any order in each tensor.
struct RandomContraction {
  explicit RandomContraction(int seed) : generator_(seed) {
    const std::string batch = add_axes("ab", {1, 2, 3, 5});
    const std::string rows = add_axes("ij", {1, 3, 9, 33});
    const std::string columns = add_axes("mn", {1, 4, 7, 40});
    const std::string summed = add_axes("kl", {1, 2, 8, 35});
    a = shuffled(batch + rows + summed);
    b = shuffled(batch + summed + columns);
    result = shuffled(batch + rows + columns);
  }

  Type type_of(const std::string& letters) const {
    Type type;
    for (const char letter : letters) type.shape.emplace_back(extents_.at(letter));
    return type;
  }

  std::string a, b, result;

 private:
  std::string add_axes(std::string_view letters, const Extents& choices) {
    const size_t count = std::array{0, 1, 1, 1, 1, 2}.at(generator_() % 6);
    for (size_t i = 0; i < count; ++i) {
      // The first is most often large, and the second never.
      const size_t choice = i > 0 ? generator_() % 2 : std::min<size_t>(generator_() % 6, 3);
      extents_[letters[i]] = choices[choice];
    }
    return std::string(letters.substr(0, count));
  }

  std::string shuffled(std::string letters) {
    if (generator_() % 3 > 0) std::ranges::shuffle(letters, generator_);
    return letters;
  }

  std::mt19937 generator_;
  std::map<char, int64_t> extents_;
};

/// The interpreter gets each as one node, so that it shares none of `einsum`'s views.
Module record(int first_seed, bool as_one_node) {
  Builder model;
  for (int seed = first_seed; seed < first_seed + kSeedsInAModule; ++seed) {
    const RandomContraction c(seed);
    model.entry_point(strf("seed{}", seed), [&](EntryPoint& entry) {
      const auto named = [&](const char* role) { return strf("{}{}", role, seed); };
      const Value a = entry.input(named("a"), c.type_of(c.a));
      const Value b = entry.input(named("b"), c.type_of(c.b));
      const std::string subscripts = strf("{},{}->{}", c.a, c.b, c.result);
      const Value y = as_one_node ? create(kContract, {a, b}, {{"subscripts", subscripts}}).result()
                                  : einsum(subscripts, {a, b});
      const Values gradients = gradient(sum(y * entry.input(named("dy"), y.type())), {a, b});
      entry.output(named("y"), y);
      entry.output(named("da"), gradients[0]);
      entry.output(named("db"), gradients[1]);
    });
  }
  return model.finish();
}

struct Trial {
  BackEnd back_end;
  int first_seed;
};

void PrintTo(const Trial& trial, std::ostream* out) {
  *out << trial.back_end.name() << '_' << trial.first_seed;
}

std::vector<Trial> trials() {
  std::vector<Trial> all;
  for (const BackEnd& back_end :
       {BackEnd{kCpu, kF32}, BackEnd{kCpu, kF64}, BackEnd{kCuda, kF64}, BackEnd{kCuda, kF32},
        BackEnd{kCuda, kTF32}, BackEnd{kCuda, kBF16}}) {
    for (int i = 0; i < 3; ++i)
      all.push_back({back_end, static_cast<int>(all.size()) * kSeedsInAModule});
  }
  return all;
}

using RandomContractions = ::testing::TestWithParam<Trial>;

TEST_P(RandomContractions, MatchTheInterpreter) {
  const auto& [back_end, first_seed] = GetParam();
  if (const auto obstacle = back_end.obstacle()) GTEST_SKIP() << *obstacle;
  Module module = record(first_seed, /*as_one_node=*/true);
  run_pass("differentiate", module, {});
  Interpreter interpreter(module);
  CompiledModule compiled(record(first_seed, /*as_one_node=*/false), back_end.options());
  const std::vector<Finding> findings =
      compare_executors(module, compiled, interpreter, {back_end.precision, back_end.tolerance()});
  EXPECT_EQ(findings.size(), 2 * 3 * kSeedsInAModule);
  for (const Finding& finding : findings) EXPECT_FALSE(finding.differs()) << finding.explain();
}

INSTANTIATE_TEST_SUITE_P(, RandomContractions, ::testing::ValuesIn(trials()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace lmc::testing
