// A stepwise scan of many rows as one kernel, at sizes that fill no block and no slab exactly.
#include <gtest/gtest.h>

#include "compiler/formats/text.h"
#include "models/stock.h"
#include "support/format.h"
#include "tests/harness/back_end.h"
#include "tests/numerics/comparison.h"
#include "tools/compiling/plan/compile_model.h"

namespace lmc::testing {
namespace {

struct Cell {
  int rows;
  int width;
  bool is_reversed;

  // From 2^19 gates on, the input's product joins the loop's.
  Module record() const {
    return parse(strf(R"(
      parameter @w : f32[{2},{1}] = uniform(-0.1, 0.1)
      parameter @r : f32[{2},{1}] = uniform(-0.1, 0.1)
      parameter @b : f32[{2}] = uniform(-0.3, 0.3)
      func @f(%xs: f32[5,{0},{1}], %h0: f32[{0},{1}], %c0: f32[{0},{1}]) {{
        %w = load @w : f32[{2},{1}]
        %r = load @r : f32[{2},{1}]
        %b = load @b : f32[{2}]
        %hn, %cn, %ys = scan carry(%h = %h0, %c = %c0) over(%x = %xs) reverse={4} {{
          %wt = transpose %w permutation=[1,0]
          %rt = transpose %r permutation=[1,0]
          %xw = matmul %x, %wt
          %bias = broadcast %b : f32[{0},{2}]
          %biased = add %xw, %bias
          %hr = matmul %h, %rt
          %gates = add %biased, %hr
          %first = slice %gates axis=1 start=0 : f32[{0},{1}]
          %second = slice %gates axis=1 start={1} : f32[{0},{1}]
          %third = slice %gates axis=1 start={3} : f32[{0},{1}]
          %keep = sigmoid %first
          %kept = multiply %keep, %c
          %c1 = add %kept, %second
          %shown = tanh %c1
          %h1 = multiply %shown, %third
          yield carry(%h1, %c1) emit(%h1)
        }}
        return %hn, %cn, %ys
      }})",
                      rows, width, 3 * width, 2 * width, int{is_reversed}),
                 "the scan");
  }
};

void PrintTo(const Cell& cell, std::ostream* out) {
  *out << strf("{}x{}{}", cell.rows, cell.width, cell.is_reversed ? "Reversed" : "");
}

bool is_one_kernel(const Compilation& compilation) {
  return compilation.explanation.find("as one kernel") != std::string::npos;
}

using ResidentLoop = ::testing::TestWithParam<Cell>;

TEST_P(ResidentLoop, IsGeneratedForHopper) {
  const auto compilation =
      compile_for_sm_90(GetParam().record(), Precision::kBF16, ScanStrategy::kStepwise);
  if (!compilation) GTEST_SKIP() << "NVRTC is not installed";
  EXPECT_TRUE(is_one_kernel(*compilation)) << compilation->explanation;
}

TEST_P(ResidentLoop, MatchesOnTheGpu) {
  const BackEnd back_end{kCuda, Precision::kBF16, ScanStrategy::kStepwise};
  if (const auto obstacle = back_end.obstacle()) GTEST_SKIP() << *obstacle;
  expect_matches_interpreter([] { return GetParam().record(); }, back_end);
}

INSTANTIATE_TEST_SUITE_P(, ResidentLoop,
                         ::testing::Values(Cell{1000, 180, false}, Cell{1400, 130, true},
                                           Cell{515, 37, false}, Cell{600, 256, true}),
                         ::testing::PrintToStringParamName());

TEST(LoopWithResets, IsOneKernelToo) {
  Module model = record_stock_model("ptb-small", {{"hidden", "136"}, {"layers", "1"}});
  model.dimensions.at("score_batch") = 1024;
  keep_entry_points(model, {"score"});
  const auto compilation =
      compile_for_sm_90(std::move(model), Precision::kBF16, ScanStrategy::kAuto);
  if (!compilation) GTEST_SKIP() << "NVRTC is not installed";
  EXPECT_TRUE(is_one_kernel(*compilation)) << compilation->explanation;
}

TEST(PlainLoop, StaysWhereTheKernelWouldNotFitOrPay) {
  for (const Cell& cell : {Cell{511, 128, false}, Cell{1024, 640, false}, Cell{9000, 64, false}}) {
    const auto compilation =
        compile_for_sm_90(cell.record(), Precision::kBF16, ScanStrategy::kStepwise);
    if (!compilation) GTEST_SKIP() << "NVRTC is not installed";
    EXPECT_FALSE(is_one_kernel(*compilation)) << compilation->explanation;
  }
}

}  // namespace
}  // namespace lmc::testing
