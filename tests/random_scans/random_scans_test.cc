// Scans that nobody wrote, forward and backward, against the interpreter.
#include <gtest/gtest.h>

#include <cstdlib>

#include "compiler/builder/layers.h"
#include "compiler/builder/scan.h"
#include "compiler/driver/pipeline.h"
#include "compiler/formats/text.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/scan.h"
#include "compiler/passes/memory/recompute_in_spans.h"
#include "compiler/passes/pass.h"
#include "compiler/scan/parallel/split_time.h"
#include "support/files.h"
#include "support/format.h"
#include "tests/harness/back_end.h"
#include "tests/harness/emulated_gpu.h"
#include "tests/harness/random_headed_scan.h"
#include "tests/harness/random_linear_scan.h"
#include "tests/harness/random_matrix_scan.h"
#include "tests/harness/random_scan.h"
#include "tools/check/comparison.h"
#include "tools/check/compiled_module.h"
#include "tools/reference/interpreter.h"

namespace lmc::testing {
namespace {

using enum Precision;

constexpr int kSeeds = 40;

constexpr ScanStrategy kLocal{ScanChoice::kLocal};
constexpr ScanStrategy kInChunks{kParallel};

enum class State { kVector, kMatrix, kLinear, kHeads };

struct Trial {
  BackEnd back_end;
  int seed;
  State state = State::kVector;
  bool recomputes = false;

  CompileOptions options() const {
    CompileOptions options = back_end.options();
    options.ranks[kRecomputeKnob] = recomputes ? 1 : 0;
    return options;
  }
  Module record() const {
    if (state == State::kMatrix) return record_random_matrix_scan(seed);
    if (state == State::kHeads) return record_random_headed_scan(seed);
    if (state == State::kLinear) return record_random_linear_scan(seed);
    return record_random_scan(seed, back_end.precision == kBF16 || back_end.precision == kTF32
                                        ? Kinks::kAvoided
                                        : Kinks::kAllowed);
  }
  std::string name() const {
    constexpr std::array kStates{"", "matrices_", "linear_", "heads_"};
    return strf("{}_{}{}{}", back_end.name(), kStates.at(static_cast<size_t>(state)),
                recomputes ? "spans_" : "", seed);
  }

  /// Saves the module for `lmc check` and `lmc opt`, and says where.
  std::string save() const {
    const std::string path = strf("{}random_scan_{}.lmir", ::testing::TempDir(), name());
    write_file(path, print(record()));
    return "\nthe module is in " + path;
  }
};

void PrintTo(const Trial& trial, std::ostream* out) { *out << trial.name(); }

/// With a stride above 1, each precision has its own seeds.
std::vector<Trial> trials(Target::Device device, int stride) {
  const bool is_cuda = device == kCuda;
  const ScanStrategy scan = is_cuda ? ScanStrategy::kPersistent : ScanStrategy::kAuto;
  std::vector<Trial> all;
  for (int seed = 0; seed + stride / 2 < kSeeds; seed += stride) {
    all.push_back({{device, kF32, scan}, seed + stride / 2});
    all.push_back({{device, is_cuda ? kBF16 : kF64, scan}, seed});
    if (is_cuda)
      all.push_back(
          {{device, seed % 3 == 2 ? kBF16 : kF32, scan}, seed + stride / 2, State::kHeads});
  }
  return all;
}

/// Scans that become nests of loops.
std::vector<Trial> nested_trials() {
  std::vector<Trial> all;
  for (int seed = 0; seed < (std::getenv("LMC_TEST_LARGE") ? kSeeds : 3); ++seed) {
    all.push_back({{kCpu, seed % 2 == 0 ? kF32 : kF64, kLocal}, seed, State::kMatrix});
    all.push_back({{kCuda, kF32, seed % 2 == 0 ? ScanStrategy::kStepwise : ScanStrategy::kAuto},
                   seed,
                   seed % 2 == 0 ? State::kMatrix : State::kVector,
                   true});
    if (seed % 3 != 0) continue;
    all.push_back({{kCpu, kF64, kLocal}, seed});
    all.push_back({{kCpu, kF64, ScanStrategy::kStepwise}, seed + 1, State::kMatrix, true});
    all.push_back({{kCpu, kF64, kInChunks}, seed + 1, State::kLinear});
  }
  return all;
}

bool fits_a_block(const Trial& trial) {
  Module module = trial.record();
  try {
    Lowering(module, {Target::cuda(90), trial.back_end.precision, kLocal})
        .run_through("localise-scans");
  } catch (const Error& error) {
    if (std::string_view(error.what()).find("too much for a thread block") !=
        std::string_view::npos)
      return false;
    throw;
  }
  return true;
}

/// Scans that a GPU runs in its blocks' registers.
std::vector<Trial> local_trials(int seeds) {
  std::vector<Trial> all;
  for (int seed = 0; seed < seeds; ++seed) {
    const Precision precision = seed % 5 == 4 ? kF64 : kF32;
    all.push_back({{kCuda, precision, seed % 3 == 0 ? kLocal : kInChunks}, seed, State::kLinear});
    for (const State state : {State::kMatrix, State::kVector}) {
      const Trial trial{{kCuda, precision, kLocal}, seed, state};
      if (fits_a_block(trial)) all.push_back(trial);
    }
  }
  return all;
}

/// `compile` gives what runs the trial.
template <class Compile>
void expect_the_interpreters_results(const Trial& trial, const Compile& compile) {
  Module module = trial.record();
  run_pass("bind-dimensions", module, {});
  run_pass("differentiate", module, {});
  Interpreter interpreter(module);
  std::string faults;
  try {
    auto compiled = compile();
    const std::vector<Finding> findings = compare_executors(
        module, compiled, interpreter, {trial.back_end.precision, trial.back_end.tolerance()});
    EXPECT_FALSE(findings.empty());
    for (const Finding& finding : findings) {
      if (finding.differs()) faults += finding.explain() + '\n';
    }
  } catch (const std::exception& error) {
    faults = error.what();
  }
  EXPECT_TRUE(faults.empty()) << faults << trial.save();
}

using RandomScan = ::testing::TestWithParam<Trial>;

TEST_P(RandomScan, MatchesTheInterpreter) {
  const Trial& trial = GetParam();
  if (const auto obstacle = trial.back_end.obstacle()) GTEST_SKIP() << *obstacle;
  expect_the_interpreters_results(trial,
                                  [&] { return CompiledModule(trial.record(), trial.options()); });
}

INSTANTIATE_TEST_SUITE_P(Cpu, RandomScan, ::testing::ValuesIn(trials(kCpu, 14)),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Gpu, RandomScan, ::testing::ValuesIn(trials(kCuda, 1)),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Nested, RandomScan, ::testing::ValuesIn(nested_trials()),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Local, RandomScan, ::testing::ValuesIn(local_trials(kSeeds)),
                         ::testing::PrintToStringParamName());

/// Options under which wgmma seems free, and for every other seed so does a split.
CompileOptions preferring_warpgroups(CompileOptions options, int seed) {
  Delays& costs = options.target.costs.nanoseconds;
  costs.at(static_cast<size_t>(Delay::kCountedRound)) = -1e6;
  costs.at(static_cast<size_t>(Delay::kSplit)) = seed % 2 == 0 ? 1e4 : -1e4;
  return options;
}

/// Those seeds of a kind of trial that have the rows for wgmma.
std::vector<Trial> with_warpgroups(Trial trial) {
  std::vector<Trial> found;
  for (trial.seed = 0; trial.seed < kSeeds; ++trial.seed) {
    Module module = trial.record();
    run_pipeline(
        module, preferring_warpgroups(
                    {Target::cuda(90), trial.back_end.precision, trial.back_end.scan}, trial.seed));
    bool has_them = false;
    walk(module.functions.front().body, [&](const Node& node) {
      has_them |= node.is(kScan) && node.notes.choice.value().reason.ends_with("wgmma");
    });
    if (has_them) found.push_back(trial);
  }
  return found;
}

using Warpgroups = ::testing::TestWithParam<Trial>;

TEST_P(Warpgroups, TakeSeveralSeeds) { EXPECT_GE(with_warpgroups(GetParam()).size(), 5); }

TEST_P(Warpgroups, MatchTheInterpreter) {
  if (const auto obstacle = GetParam().back_end.obstacle()) GTEST_SKIP() << *obstacle;
  if (!GetParam().options().target.has_warpgroup_products())
    GTEST_SKIP() << "this GPU has no wgmma";
  for (const Trial& trial : with_warpgroups(GetParam())) {
    expect_the_interpreters_results(trial, [&] {
      return CompiledModule(trial.record(), preferring_warpgroups(trial.options(), trial.seed));
    });
  }
}

INSTANTIATE_TEST_SUITE_P(
    , Warpgroups,
    ::testing::Values(Trial{{kCuda, kBF16, ScanStrategy::kPersistent}},
                      Trial{{kCuda, kTF32, ScanStrategy::kPersistent}},
                      Trial{{kCuda, kBF16, ScanStrategy::kPersistent}, 0, State::kHeads}),
    ::testing::PrintToStringParamName());

// With one row, a row's scalar has the same index among the scores' terms as outside them.
TEST(Attention, OfOneRowCompiles) {
  Builder model;
  model.entry_point("run", [](EntryPoint& entry) {
    const Value memory = entry.input("memory", {DType::kF32, {1, 24, 256}});
    const Value w = entry.input("w", {DType::kF32, {256, 256}});
    const ScanBody step = [&](const Values& in) {
      const Value temperature = reshape(sigmoid(sum(in[0], {1})), {1, 1, 1});
      const Value terms = tanh(reshape(matmul(in[0], w), {1, 1, 256}) + memory * temperature);
      const Value h = tanh(sum(sigmoid(sum(terms, {2}, kKeepAxes)) * memory, {1}) + in[1]);
      return Step{{h}, {h}};
    };
    const Value xs = entry.input("xs", {DType::kF32, {20, 1, 256}});
    entry.output("ys", scan({entry.input("h", {DType::kF32, {1, 256}})}, {xs}, step).emits[0]);
  });
  const auto compilation = compile_for_sm_90(model.finish(), kF32, {"persistent"});
  if (!compilation) GTEST_SKIP() << "NVRTC is not installed";
  EXPECT_NE(compilation->explanation.find("persistent"), std::string::npos);
}

using EmulatedScan = ::testing::TestWithParam<Trial>;

TEST_P(EmulatedScan, MatchesTheInterpreter) {
  const Trial& trial = GetParam();
  if (!compile_for_sm_90(record_random_scan(0, Kinks::kAllowed), kF32))
    GTEST_SKIP() << "NVRTC is not installed";
  expect_the_interpreters_results(trial, [&] {
    EmulatedGpu gpu(trial.record(), {.target = Target::cuda(90),
                                     .precision = trial.back_end.precision,
                                     .scan = trial.back_end.scan,
                                     .takes_strided_views = false});
    EXPECT_GE(gpu.count_kernels("local"), 2);
    return gpu;
  });
}

INSTANTIATE_TEST_SUITE_P(, EmulatedScan,
                         ::testing::ValuesIn(local_trials(std::getenv("LMC_TEST_LARGE") ? kSeeds
                                                                                        : 3)),
                         ::testing::PrintToStringParamName());

using EverySeed = ::testing::TestWithParam<Trial>;

TEST_P(EverySeed, IsPersistentOnSm90) {
  const Trial& trial = GetParam();
  Module module = trial.record();
  ASSERT_NO_THROW(
      run_pipeline(module, {Target::cuda(90), trial.back_end.precision, trial.back_end.scan}))
      << trial.save();
  int persistent = 0;
  walk(module.functions.front().body, [&](const Node& node) {
    if (node.is(kScan) && node.notes.choice.value().strategy == "persistent") ++persistent;
  });
  EXPECT_EQ(persistent, 2) << "one forward and one backward" << trial.save();
}

INSTANTIATE_TEST_SUITE_P(, EverySeed, ::testing::ValuesIn(trials(kCuda, 1)),
                         ::testing::PrintToStringParamName());

using SomeSeeds = ::testing::TestWithParam<Trial>;

TEST_P(SomeSeeds, CompileWithoutAGpu) {
  const Trial& trial = GetParam();
  const auto compilation =
      compile_for_sm_90(trial.record(), trial.back_end.precision, trial.back_end.scan);
  if (!compilation) GTEST_SKIP() << "NVRTC is not installed";
  EXPECT_NE(compilation->explanation.find("(scan_"), std::string::npos);
}

INSTANTIATE_TEST_SUITE_P(, SomeSeeds, ::testing::ValuesIn(trials(kCuda, 14)),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace lmc::testing
