// Every case on every back end, forward and backward, against the interpreter.
#include "tests/harness/back_end.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <span>

#include "compiler/passes/pass.h"
#include "tests/ops/cases/case.h"
#include "tools/check/compiled_module.h"
#include "tools/check/deviation.h"
#include "tools/reference/interpreter.h"

namespace lmc::testing {

void PrintTo(const BackEnd& back_end, std::ostream* out) { *out << back_end.name(); }

namespace {

Module record_all(std::span<const Case> cases) {
  Module module;
  for (const Case& test_case : cases) record(test_case, module);
  return module;
}

double tolerance_for(const Case& test_case, const BackEnd& back_end) {
  const Precision own = test_case.uses_bf16  ? Precision::kBF16
                        : test_case.uses_f16 ? Precision::kTF32
                                             : Precision::kF64;
  if (back_end.precision == Precision::kF64) return back_end.tolerance();
  return std::max(back_end.tolerance(), tolerance_of(own));
}

void compare(const Case& test_case, const BackEnd& back_end, Executor& compiled) {
  Module module;
  const RecordedCase recorded = record(test_case, module);
  run_pass("differentiate", module, {});
  Interpreter interpreter(module);

  const double tolerance = tolerance_for(test_case, back_end);
  try {
    EXPECT_EQ(mismatches(run(recorded, compiled), run(recorded, interpreter), tolerance), "");
  } catch (const std::exception& error) {
    ADD_FAILURE() << test_case.name << " does not run: " << error.what();
  }
}

/// Cases are compiled together, to save time. If that fails, halving finds those at fault.
void test_cases(std::span<const Case> cases, const BackEnd& back_end) {
  std::optional<CompiledModule> compiled;
  try {
    compiled.emplace(record_all(cases), back_end.options());
  } catch (const std::exception& error) {
    ADD_FAILURE() << cases.front().name << " to " << cases.back().name << ": " << error.what();
    if (cases.size() == 1) return;
    test_cases(cases.first(cases.size() / 2), back_end);
    test_cases(cases.subspan(cases.size() / 2), back_end);
    return;
  }
  for (const Case& test_case : cases) compare(test_case, back_end, *compiled);
}

using Ops = ::testing::TestWithParam<std::tuple<BackEnd, Group>>;

TEST_P(Ops, MatchTheInterpreter) {
  const auto& [back_end, group] = GetParam();
  if (const auto obstacle = back_end.obstacle()) GTEST_SKIP() << *obstacle;
  test_cases(group.cases, back_end);
}

const BackEnd kBackEnds[] = {
    {kCpu, Precision::kF64},  {kCpu, Precision::kF32},   {kCuda, Precision::kF64},
    {kCuda, Precision::kF32}, {kCuda, Precision::kTF32}, {kCuda, Precision::kBF16},
};

std::string name_of(const ::testing::TestParamInfo<Ops::ParamType>& test) {
  return std::get<BackEnd>(test.param).name() + "_" + std::get<Group>(test.param).name;
}

INSTANTIATE_TEST_SUITE_P(, Ops,
                         ::testing::Combine(::testing::ValuesIn(kBackEnds),
                                            ::testing::ValuesIn(all_groups())),
                         name_of);

using CudaSource = ::testing::TestWithParam<Group>;

TEST_P(CudaSource, CompilesWithoutAGpu) {
  const auto compilation = compile_for_sm_90(record_all(GetParam().cases), Precision::kBF16);
  if (!compilation) GTEST_SKIP() << "NVRTC is not installed";
  EXPECT_FALSE(compilation->sources.empty());
}

INSTANTIATE_TEST_SUITE_P(, CudaSource, ::testing::ValuesIn(all_groups()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace lmc::testing
