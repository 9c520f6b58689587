// The table of op cases once more, through views: products, lookups and scans as well as kernels.
#include <gtest/gtest.h>

#include <cstdlib>
#include <utility>
#include <vector>

#include "compiler/passes/pass.h"
#include "tests/ops/cases/case.h"
#include "tests/views/strided_module.h"
#include "tools/reference/interpreter.h"

namespace lmc::testing {
namespace {

using enum Layouts;

Module record_all(const Group& group) {
  Module module;
  for (const Case& test_case : group.cases) record(test_case, module);
  return module;
}

void compare(const Group& group, const BackEnd& back_end) {
  StridedModule compiled(record_all(group), back_end);
  std::vector<std::pair<RecordedCase, NamedElements>> expected;
  for (const Case& test_case : group.cases) {
    Module module;
    const RecordedCase recorded = record(test_case, module);
    run_pass("differentiate", module, {});
    Interpreter interpreter(module);
    expected.emplace_back(recorded, run(recorded, interpreter));
  }
  unsigned seed = 0;
  for (const Layouts layouts : {kDense, kPitched, kTransposed, kAny, kAny}) {
    compiled.lay_out(layouts, memory_of(back_end), ++seed);
    for (size_t i = 0; i < expected.size(); ++i) {
      const auto& [recorded, results] = expected[i];
      const double tolerance =
          (group.cases[i].uses_bf16 ? BackEnd{kCuda, Precision::kBF16} : back_end).tolerance();
      EXPECT_EQ(mismatches(run(recorded, compiled), results, tolerance), "") << "layout " << seed;
    }
  }
}

/// Compiling is what takes the time, and CI has none to spare.
Group every_third(Group group) {
  std::erase_if(group.cases, [i = 0](const Case&) mutable { return i++ % 3 != 0; });
  return group;
}

using OpsThroughViews = ::testing::TestWithParam<Group>;

TEST_P(OpsThroughViews, MatchOnTheCpu) {
  const bool is_thorough = std::getenv("LMC_TEST_LARGE") != nullptr;
  compare(is_thorough ? GetParam() : every_third(GetParam()), {kCpu, Precision::kF32});
}

TEST_P(OpsThroughViews, MatchOnTheGpu) {
  const BackEnd back_end{kCuda, Precision::kF32};
  if (const auto obstacle = back_end.obstacle()) GTEST_SKIP() << *obstacle;
  compare(GetParam(), back_end);
}

INSTANTIATE_TEST_SUITE_P(, OpsThroughViews,
                         ::testing::Values(movement_cases(), product_cases(), contraction_cases(),
                                           indexing_cases(), scan_cases(), recurrent_cases(),
                                           convolution_cases()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace lmc::testing
