// The stock language models on every back end, strategy and precision.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "models/stock.h"
#include "support/format.h"
#include "tests/harness/back_end.h"
#include "tests/numerics/comparison.h"
#include "tests/numerics/exercise.h"
#include "tools/check/compiled_module.h"
#include "tools/compiling/plan/compile_model.h"

namespace lmc::testing {
namespace {

using enum Precision;

NamedElements exercise_compiled(const std::function<Module()>& record, const BackEnd& back_end,
                                const NamedElements* leader = nullptr) {
  CompiledModule compiled(record(), back_end.options());
  return exercise(record(), compiled, leader);
}

struct Size {
  int hidden;
  int batch;
  int steps;
  double dropout = 0;
};

struct Trial {
  BackEnd back_end;
  std::string cell;
  Size size;

  Module record() const {
    // Weights this large take the gates well out of their linear range.
    const double init = std::min(1.0, 2 / std::sqrt(size.hidden));
    Module model = record_stock_model("ptb-small", {{"cell", cell},
                                                    {"hidden", strf("{}", size.hidden)},
                                                    {"batch", strf("{}", size.batch)},
                                                    {"steps", strf("{}", size.steps)},
                                                    {"dropout", strf("{}", size.dropout)},
                                                    {"init", strf("{}", init)}});
    model.dimensions.at("vocab") = 131;
    model.dimensions.at("window") = 6;
    keep_entry_points(model, {"train_step", "validate", "evaluate", "predict"});
    return model;
  }
};

void PrintTo(const Trial& trial, std::ostream* out) {
  const Size& size = trial.size;
  *out << strf("{}_{}_h{}_b{}_t{}{}", trial.back_end.name(), identifier(trial.cell), size.hidden,
               size.batch, size.steps, size.dropout > 0 ? "_dropout" : "");
}

/// Each trial compiles a model, so sizes are spread over the cells rather than crossed with them.
std::vector<Trial> all_trials() {
  std::vector<Trial> trials;
  const auto add = [&](BackEnd back_end, const std::string& cell, const std::vector<Size>& sizes) {
    for (const Size& size : sizes) trials.push_back({back_end, cell, size});
  };
  for (ScanStrategy scan :
       {ScanStrategy::kPersistent, ScanStrategy::kStepwise, ScanStrategy::kCudnn}) {
    add({kCuda, kBF16, scan}, "lstm", {{1, 3, 4}, {33, 1, 1}, {33, 3, 5, 0.5}, {257, 20, 4}});
    add({kCuda, kBF16, scan}, "gru", {{1, 20, 1}, {33, 20, 5}, {257, 1, 3, 0.25}});
    add({kCuda, kF32, scan}, "lstm", {{1, 1, 1}, {257, 3, 4, 0.5}});
    add({kCuda, kF32, scan}, "gru", {{33, 20, 5}});
    add({kCuda, kTF32, scan}, "lstm", {{33, 20, 5}});
  }
  // Deep enough for the gradient's product to be split.
  add({kCuda, kBF16, ScanStrategy::kStepwise}, "lstm", {{260, 3, 3, 0.5}});
  // This is the yardstick of the full-size tests.
  add({kCuda, kF64, ScanStrategy::kStepwise}, "lstm", {{33, 3, 5, 0.5}});
  add({kCpu, kF32}, "lstm", {{1, 1, 1}, {257, 20, 4}});
  // Long enough for rounding errors to outgrow the tolerance.
  add({kCpu, kF32}, "layer-norm-lstm", {{45, 3, 100}});
  add({kCpu, kF32}, "mlstm", {{33, 1, 4}});  // Its gates' gradients cancel.
  for (const std::string& cell : stock_cells()) {
    add({kCpu, kF64}, cell, {{33, 3, 5, 0.5}});
    if (cell != "lstm") add({kCpu, kF32}, cell, {{17, 20, 3}});
    if (cell == "lstm" || cell == "gru") continue;
    add({kCuda, kBF16, ScanStrategy::kAuto}, cell, {{33, 3, 5, 0.5}});
    add({kCuda, kBF16, ScanStrategy::kStepwise}, cell, {{257, 20, 2}});
    add({kCuda, kF32, ScanStrategy::kAuto}, cell, {{33, 1, 4}});
  }
  return trials;
}

using AwkwardSize = ::testing::TestWithParam<Trial>;

TEST_P(AwkwardSize, MatchesTheInterpreter) {
  const Trial& trial = GetParam();
  if (const auto obstacle = trial.back_end.obstacle()) GTEST_SKIP() << *obstacle;
  expect_language_model_matches(
      [&] { return trial.record(); },
      [&](Module model) { return CompiledModule(std::move(model), trial.back_end.options()); },
      trial.back_end.tolerance(), noise_for(trial.cell, trial.back_end.precision));
}

INSTANTIATE_TEST_SUITE_P(, AwkwardSize, ::testing::ValuesIn(all_trials()),
                         ::testing::PrintToStringParamName());

using FullSize = ::testing::TestWithParam<const char*>;

// The plans that are timed. The interpreter would take minutes here.
TEST_P(FullSize, MatchesF64OnTheGpu) {
  const BackEnd timed{kCuda, kBF16};
  if (const auto obstacle = timed.obstacle()) GTEST_SKIP() << *obstacle;
  const auto record = [] { return record_stock_model(GetParam(), {}); };
  const NamedElements actual = exercise_compiled(record, timed);
  expect_close(actual, exercise_compiled(record, {kCuda, kF64, ScanStrategy::kStepwise}, &actual),
               timed.tolerance());
}

TEST_P(FullSize, SpillsNoRegisters) {
  const auto compilation = compile_for_sm_90(record_stock_model(GetParam(), {}), kBF16);
  if (!compilation) GTEST_SKIP() << "NVRTC is not installed";
  ASSERT_FALSE(compilation->sources.empty());
  for (const GeneratedSource& source : compilation->sources) {
    std::istringstream log(source.log);
    int kernels = 0;
    for (std::string line, previous; std::getline(log, line); previous = line) {
      if (line.find("bytes spill stores") == std::string::npos) continue;
      ++kernels;
      EXPECT_NE(line.find(" 0 bytes spill stores"), std::string::npos) << previous << "\n" << line;
    }
    EXPECT_GT(kernels, 0) << "ptxas reported nothing on " << source.name << ":\n" << source.log;
  }
}

INSTANTIATE_TEST_SUITE_P(, FullSize, ::testing::Values("ptb-small", "ptb-medium", "ptb-large"),
                         [](const auto& test) { return identifier(test.param); });

TEST(Cudnn, PlansNeedNoGpu) {
  for (const char* cell : {"lstm", "gru"}) {
    const auto compilation =
        compile_for_sm_90(Trial{{}, cell, {8, 2, 3}}.record(), kF32, ScanStrategy::kCudnn);
    if (!compilation) GTEST_SKIP() << "NVRTC is not installed";
    EXPECT_NE(compilation->explanation.find("cudnn_layer_gradient"), std::string::npos);
  }
}

}  // namespace
}  // namespace lmc::testing
