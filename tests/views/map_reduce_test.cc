// Map-reduces that nobody wrote, through views that nobody chose, against the interpreter.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "compiler/driver/pipeline.h"
#include "compiler/formats/text.h"
#include "compiler/kernel/program.h"
#include "compiler/passes/pass.h"
#include "compiler/scan/strategy.h"
#include "support/format.h"
#include "tests/views/random_expression.h"
#include "tests/views/strided_module.h"
#include "tools/reference/interpreter.h"
#include "tools/reference/samples.h"

namespace lmc::testing {
namespace {

using enum Layouts;

constexpr int kSeedsPerPlan = 8;

std::string text_of(int seed) { return print(record_map_reduces(seed, 1, /*gradients=*/true)); }

/// Over no elements, a maximum is infinite, and so is the loss whose gradient is taken.
double error_of(Elements actual, Elements expected) {
  for (size_t i = 0; i < std::min(actual.size(), expected.size()); ++i) {
    if (std::isinf(expected[i]) && actual[i] == expected[i]) actual[i] = expected[i] = 0;
  }
  return worst_error(actual, expected, /*least_scale=*/1);
}

void compare(int seed, StridedModule& compiled) {
  Module module = record_map_reduces(seed, 1, /*gradients=*/true);
  run_pass("differentiate", module, {});
  Interpreter interpreter(module);
  for (const Function& function : module.functions) {
    NamedElements inputs;
    for (const Value input : function.body.arguments()) {
      const std::string& name = input.name();
      compiled.write(name, sample_floats(name, input.type().elements().extent(), -1, 1));
      interpreter.write(name, inputs[name] = compiled.read(name));
    }
    compiled.run(function.name);
    interpreter.run(function.name);
    for (const auto& [name, before] : inputs) EXPECT_EQ(compiled.read(name), before) << name;
    for (size_t i = 0; i < function.output_names.size(); ++i) {
      const std::string& name = function.output_names[i];
      const bool is_f64 = function.body.yields[i].dtype() == DType::kF64;
      const BackEnd exact{kCpu, is_f64 ? Precision::kF64 : Precision::kF32};
      EXPECT_LE(error_of(compiled.read(name), interpreter.read(name)), exact.tolerance())
          << name << " of\n"
          << text_of(seed);
    }
  }
}

void compare_plan(int number, const BackEnd& back_end, Where where) {
  const int first = number * kSeedsPerPlan;
  StridedModule compiled(record_map_reduces(first, kSeedsPerPlan, /*gradients=*/true), back_end);
  for (const Layouts layouts : {kDense, kPitched, kTransposed, kAny, kRepeating}) {
    SCOPED_TRACE(strf("layouts {}", static_cast<int>(layouts)));
    compiled.lay_out(layouts, where, first);
    for (int seed = first; seed < first + kSeedsPerPlan; ++seed) compare(seed, compiled);
  }
}

using RandomMapReduce = ::testing::TestWithParam<int>;

TEST_P(RandomMapReduce, MatchesOnTheCpu) {
  if (GetParam() >= 2 && !std::getenv("LMC_TEST_LARGE")) GTEST_SKIP() << "LMC_TEST_LARGE is unset";
  compare_plan(GetParam(), {kCpu, Precision::kF32}, Where::kHost);
}

TEST_P(RandomMapReduce, MatchesOnTheGpu) {
  const BackEnd back_end{kCuda, Precision::kF32};
  if (const auto obstacle = back_end.obstacle()) GTEST_SKIP() << *obstacle;
  const Where on_host = GetParam() == 1 ? Where::kHost : Where::kPageLocked;
  compare_plan(GetParam(), back_end, GetParam() == 1 || GetParam() == 2 ? on_host : Where::kGpu);
}

TEST_P(RandomMapReduce, CompilesForAGpuWithoutOne) {
  Module module = record_map_reduces(GetParam() * kSeedsPerPlan, kSeedsPerPlan, /*gradients=*/true);
  const auto compilation = compile_for_sm_90(std::move(module), Precision::kF32);
  if (!compilation) GTEST_SKIP() << "NVRTC is not installed";
  EXPECT_FALSE(compilation->sources.empty());
}

INSTANTIATE_TEST_SUITE_P(, RandomMapReduce, ::testing::Range(0, 16));

// Partial results, and operands before they are broadcast, are smaller than the expression.
TEST(MapReduce, StoresNoTensorOfTheFullSize) {
  int checked = 0;
  for (int seed = 0; seed < 150; ++seed) {
    const int64_t elements = product(full_extents(seed));
    for (const Target& target : {Target::host_cpu(), Target::cuda(90)}) {
      Module module = record_map_reduces(seed, 1, /*gradients=*/false);
      const Type result = module.functions.front().body.yields[0].type();
      if (elements <= result.elements().extent()) continue;
      run_pipeline(module, {target});
      const Program program = Program::of(module, lower_scan);
      for (const Command& command : program.entries[0].commands) {
        for (const BufferId id : command.writes) {
          const Buffer& buffer = program.memory.buffers[id];
          ASSERT_LT(buffer.bytes, elements * byte_size(result.dtype))
              << buffer.name << " for " << to_string(target) << " of\n"
              << print(module);
          ++checked;
        }
      }
    }
  }
  EXPECT_GT(checked, 150);
}

}  // namespace
}  // namespace lmc::testing
