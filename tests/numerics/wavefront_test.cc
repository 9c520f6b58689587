#include <gtest/gtest.h>

#include <algorithm>

#include "compiler/analysis/dataflow.h"
#include "compiler/driver/pipeline.h"
#include "compiler/formats/text.h"
#include "support/format.h"
#include "tests/harness/back_end.h"
#include "tools/check/comparison.h"
#include "tools/check/compiled_module.h"
#include "tools/reference/interpreter.h"
#include "tools/reference/samples.h"

namespace lmc::testing {
namespace {

struct Stack {
  int steps;
  int hidden;
  bool reverse;

  // Three layers, of which two can pair up. Every sequence and final state is a result.
  Module record() const {
    std::string text = strf(R"(
      parameter @r : f32[{1},{1}] = uniform(-0.05, 0.05)
      func @f(%s0: f32[{0},3,{1}], %start: f32[3,{1}]) {{
        %r = load @r : f32[{1},{1}])",
                            steps, hidden);
    for (int layer = 1; layer <= 3; ++layer) {
      text += strf(R"(
        %in{0} = matmul %s{1}, %r
        %last{0}, %s{0} = scan carry(%h{0} = %start) over(%x{0} = %in{0}) reverse={2} {{
          %hr{0} = matmul %h{0}, %r
          %sum{0} = add %x{0}, %hr{0}
          %next{0} = tanh %sum{0}
          yield carry(%next{0}) emit(%next{0})
        }})",
                   layer, layer - 1, reverse ? 1 : 0);
    }
    return parse(text + "\nreturn %s1, %s2, %s3, %last1, %last2, %last3 }", "the stack");
  }
};

void PrintTo(const Stack& stack, std::ostream* out) {
  *out << strf("t{}_h{}{}", stack.steps, stack.hidden, stack.reverse ? "_reverse" : "");
}

void expect_as_recorded(const Stack& stack, Executor& subject, Precision precision) {
  Module recorded = stack.record();
  Interpreter reference(recorded);
  for (const Finding& finding :
       compare_executors(recorded, subject, reference, {precision, tolerance_of(precision)}))
    EXPECT_FALSE(finding.differs()) << finding.explain();
}

using Wavefront = ::testing::TestWithParam<Stack>;

// A wavefront is ordinary IR, so the interpreter can check it without a GPU.
TEST_P(Wavefront, KeepsTheMeaningOfItsLayers) {
  Module cut = GetParam().record();
  run_pipeline(cut, {Target::cuda(90), Precision::kF32});
  const std::vector<Scan> scans = scans_inside_out(cut.functions.front().body);
  EXPECT_GE(std::ranges::count_if(
                scans, [](Scan scan) { return scan.node().notes.choice.value().half.has_value(); }),
            4);
  EXPECT_FALSE(scans.back().node().notes.choice.value().half.has_value());
  Interpreter interpreter(cut);
  interpreter.write("r",
                    sample_floats("r", int64_t{GetParam().hidden} * GetParam().hidden, -0.1, 0.1));
  expect_as_recorded(GetParam(), interpreter, Precision::kF64);
}

TEST_P(Wavefront, MatchesOnTheGpu) {
  const BackEnd back_end{kCuda, Precision::kF32};
  if (const auto obstacle = back_end.obstacle()) GTEST_SKIP() << *obstacle;
  CompileOptions options = back_end.options();
  // Without clusters, the wider layers are two grids whose blocks wait for each other.
  options.target.max_cluster_blocks = 1;
  CompiledModule compiled(GetParam().record(), options);
  expect_as_recorded(GetParam(), compiled, back_end.precision);
}

INSTANTIATE_TEST_SUITE_P(, Wavefront,
                         ::testing::Values(Stack{400, 9, false}, Stack{401, 9, true},
                                           Stack{211, 260, false}),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace lmc::testing
