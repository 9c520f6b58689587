// A stepwise scan of many rows, whose two products are one.
#include <gtest/gtest.h>

#include "compiler/formats/text.h"
#include "support/format.h"
#include "tests/harness/back_end.h"
#include "tests/numerics/comparison.h"

namespace lmc::testing {
namespace {

// The widths differ, and neither they nor their sum is aligned.
Module record(bool is_reversed) {
  return parse(strf(R"(
    parameter @w : f32[1030,21] = uniform(-0.3, 0.3)
    parameter @r : f32[1030,50] = uniform(-0.3, 0.3)
    parameter @b : f32[1030] = uniform(-0.3, 0.3)
    func @f(%xs: f32[3,515,21], %h0: f32[515,50]) {{
      %w = load @w : f32[1030,21]
      %r = load @r : f32[1030,50]
      %b = load @b : f32[1030]
      %last, %ys = scan carry(%h = %h0) over(%x = %xs) reverse={} {{
        %wt = transpose %w permutation=[1,0]
        %rt = transpose %r permutation=[1,0]
        %xw = matmul %x, %wt
        %bias = broadcast %b : f32[515,1030]
        %biased = add %xw, %bias
        %hr = matmul %h, %rt
        %sum = add %biased, %hr
        %y = tanh %sum
        %next = slice %y axis=1 start=7 : f32[515,50]
        yield carry(%next) emit(%y)
      }}
      return %last, %ys
    }})",
                    int{is_reversed}),
               "the scan");
}

using JoinedProducts = ::testing::TestWithParam<bool>;

TEST_P(JoinedProducts, AreOneInThePlan) {
  const auto compilation =
      compile_for_sm_90(record(GetParam()), Precision::kBF16, ScanStrategy::kStepwise);
  if (!compilation) GTEST_SKIP() << "NVRTC is not installed";
  EXPECT_EQ(compilation->explanation.find("matmul %xw"), std::string::npos);
  EXPECT_NE(compilation->explanation.find("matmul %hr (515 x 80 x 1088)"), std::string::npos)
      << compilation->explanation;
}

TEST_P(JoinedProducts, MatchOnTheGpu) {
  const BackEnd back_end{kCuda, Precision::kBF16, ScanStrategy::kStepwise};
  if (const auto obstacle = back_end.obstacle()) GTEST_SKIP() << *obstacle;
  expect_matches_interpreter([] { return record(GetParam()); }, back_end);
}

INSTANTIATE_TEST_SUITE_P(, JoinedProducts, ::testing::Bool(),
                         [](const auto& test) { return test.param ? "Reversed" : "Forward"; });

}  // namespace
}  // namespace lmc::testing
