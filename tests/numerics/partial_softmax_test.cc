// A softmax that is taken from its product, at sizes that fill no tile and no stage exactly.
#include <gtest/gtest.h>

#include "compiler/formats/text.h"
#include "support/format.h"
#include "tests/harness/back_end.h"
#include "tests/numerics/comparison.h"

namespace lmc::testing {
namespace {

struct Loss {
  int rows;
  int depth;
  int classes;

  // The first 300 classes are ruled out, so a whole part has no finite logit.
  Module record() const {
    return parse(strf(R"(
      parameter @w : f32[{2},{1}] = uniform(-0.5, 0.5)
      func @f(%x: f32[{0},{1}], %b: f32[{2}]) {{
        %w = load @w : f32[{2},{1}]
        %class = iota axis=0 : i32[{2}]
        %first = constant value=300 : i32[{2}]
        %is_out = less %class, %first
        %never = constant value=-inf : f32[{2}]
        %bias = select %is_out, %never, %b
        %turned = transpose %w permutation=[1,0]
        %product = matmul %x, %turned
        %biases = broadcast %bias : f32[{0},{2}]
        %logits = add %product, %biases
        %largest = reduce_max %logits axes=[1]
        %column = reshape %largest : f32[{0},1]
        %spread = broadcast %column : f32[{0},{2}]
        %gaps = subtract %logits, %spread
        %masses = exp %gaps
        %total = reduce_sum %masses axes=[1]
        %row = iota axis=0 : i32[{0}]
        %lowest = constant value=300 : i32[{0}]
        %highest = constant value={3} : i32[{0}]
        %allowed = maximum %row, %lowest
        %ids = minimum %allowed, %highest
        %picked = pick %logits, %ids
        return %largest, %total, %picked
      }})",
                      rows, depth, classes, classes - 1),
                 "the loss");
  }
};

void PrintTo(const Loss& loss, std::ostream* out) {
  *out << strf("{}x{}x{}", loss.rows, loss.depth, loss.classes);
}

using PartialSoftmax = ::testing::TestWithParam<Loss>;

TEST_P(PartialSoftmax, IsGeneratedForHopper) {
  const auto compilation = compile_for_sm_90(GetParam().record(), Precision::kBF16);
  if (!compilation) GTEST_SKIP() << "NVRTC is not installed";
  EXPECT_NE(compilation->explanation.find("partial_softmax %logits"), std::string::npos)
      << compilation->explanation;
}

TEST_P(PartialSoftmax, MatchesOnTheGpu) {
  const BackEnd back_end{kCuda, Precision::kBF16};
  if (const auto obstacle = back_end.obstacle()) GTEST_SKIP() << *obstacle;
  expect_matches_interpreter([] { return GetParam().record(); }, back_end);
}

INSTANTIATE_TEST_SUITE_P(, PartialSoftmax,
                         ::testing::Values(Loss{131, 20, 32'100}, Loss{500, 70, 9001},
                                           Loss{300, 197, 14'000}, Loss{2100, 384, 2002},
                                           Loss{2900, 256, 3001}, Loss{200, 300, 40'000}),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace lmc::testing
