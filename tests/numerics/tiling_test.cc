// Every kind of team, whichever the estimates would choose.
#include "compiler/scan/persistent/tiling.h"

#include <gtest/gtest.h>

#include "compiler/analysis/dataflow.h"
#include "compiler/driver/pipeline.h"
#include "compiler/passes/pass.h"
#include "compiler/scan/strategy.h"
#include "models/stock.h"
#include "tests/harness/back_end.h"
#include "tests/numerics/comparison.h"
#include "tools/check/compiled_module.h"
#include "tools/compiling/plan/compile_model.h"

namespace lmc::testing {
namespace {

using Link = cuda::Teams::Link;

struct Kind {
  std::string name;
  bool (*accepts)(const cuda::Teams& teams);
  std::string hidden = "45";
  std::string batch = "11";
  int64_t shared_bytes = 0;  ///< less than the GPU has
};

// Blocks then have so many rows that a thread takes runs of units.
template <Link kLink, int64_t kGroups>
bool has_crews(const cuda::Teams& t) {
  return t.link == kLink && t.groups <= kGroups && t.blocks <= 2 && t.crews > 1;
}

template <int64_t kSplit, int64_t kGroups>
bool has_warpgroups(const cuda::Teams& t) {
  return t.has_warpgroups && t.cluster == kSplit && t.groups == kGroups && t.blocks <= 12;
}

// In the last, an operand is too large for shared memory.
const Kind kWarpgroupKinds[] = {
    {"warpgroups", has_warpgroups<1, 2>, "45", "37"},
    {"warpgroups_that_split", has_warpgroups<4, 1>, "44", "75"},
    {"warpgroups_with_a_ring", has_warpgroups<1, 1>, "94", "67", 52 << 10},
};

const Kind kKinds[] = {
    {"block", [](const cuda::Teams& t) { return t.link == Link::kBlock; }},
    {"cluster", [](const cuda::Teams& t) { return t.link == Link::kCluster && t.blocks > 2; }},
    {"grid", [](const cuda::Teams& t) { return t.link == Link::kGrid && t.cluster == 1; }},
    {"split", [](const cuda::Teams& t) { return t.link == Link::kGrid && t.cluster == 4; }},
    {"one_group", [](const cuda::Teams& t) { return t.link == Link::kGrid && t.groups == 1; }},
    {"crews_in_a_block", has_crews<Link::kBlock, 2>, "44", "15"},
    {"crews_in_a_cluster", has_crews<Link::kCluster, 2>, "44", "29"},
    {"crews_in_a_grid", has_crews<Link::kGrid, 1>, "44", "13"},
};

struct Trial {
  Kind kind;
  std::string cell;
  Precision precision;

  bool needs_warpgroups() const { return kind.name.starts_with("warpgroups"); }

  // An odd batch of more than one tile, and a window of more than one lap of a mailbox.
  Module record() const {
    Module model = record_stock_model("ptb-small", {{"cell", cell},
                                                    {"hidden", kind.hidden},
                                                    {"layers", "1"},
                                                    {"batch", kind.batch},
                                                    {"steps", "4"},
                                                    {"dropout", "0.25"}});
    model.dimensions.at("vocab") = 31;
    model.dimensions.at("window") = 530;
    keep_entry_points(model, {"train_step", "validate", "evaluate", "predict"});
    return model;
  }
};

void PrintTo(const Trial& trial, std::ostream* out) {
  *out << identifier(strf("{}_{}_{}", trial.kind.name, trial.cell, trial.precision));
}

/// Turns each knob until its scan has teams of the trial's kind.
void turn_knobs(const Trial& trial, const Bindings& dimensions, CompileOptions& options) {
  const auto suits = [&](const auto& choice) {
    return trial.kind.accepts(cuda::Teams::of(choice.tiling));
  };
  if (trial.kind.shared_bytes > 0) options.target.shared_bytes_per_block = trial.kind.shared_bytes;
  for (bool is_done = false; !std::exchange(is_done, true);) {
    Module model = trial.record();
    model.dimensions = dimensions;
    run_pipeline(model, options);
    for (Function& function : model.functions) {
      for (Scan scan : scans_inside_out(function.body)) {
        const ScanChoice& choice = scan.node().notes.choice.value();
        const bool has_one_row = scan.carry(0).shape()[0] == 1;
        if (suits(choice) || (has_one_row && trial.needs_warpgroups())) continue;
        const std::vector<Candidate> all =
            find_strategy(choice.strategy).propose(ScanForm(scan), options);
        const auto next =
            std::find_if(all.begin() + options.rank(choice.knob) + 1, all.end(), suits);
        ASSERT_NE(next, all.end()) << choice.knob << " has no such tiling";
        options.ranks[choice.knob] = static_cast<int>(next - all.begin());
        is_done = false;
      }
    }
  }
}

std::vector<Trial> all_trials() {
  std::vector<Trial> trials;
  for (const Kind& kind : kKinds) {
    trials.push_back({kind, "lstm", Precision::kBF16});
    trials.push_back({kind, "elman", Precision::kF64});
    trials.push_back({kind, "layer-norm-lstm", Precision::kF32});
    trials.push_back({kind, "projected-lstm", Precision::kTF32});
  }
  for (const Kind& kind : kWarpgroupKinds) {
    trials.push_back({kind, "lstm", Precision::kBF16});
    trials.push_back({kind, kind.shared_bytes == 0 ? "layer-norm-lstm" : "lstm", Precision::kTF32});
    if (kind.shared_bytes == 0) trials.push_back({kind, "gru-reset-before", Precision::kF16});
  }
  trials.push_back(
      {{"runs_of_four", has_crews<Link::kBlock, 2>, "44", "39"}, "lstm", Precision::kBF16});
  return trials;
}

using Teams = ::testing::TestWithParam<Trial>;

TEST_P(Teams, MatchTheInterpreter) {
  const Trial& trial = GetParam();
  const BackEnd back_end{kCuda, trial.precision, ScanStrategy::kPersistent};
  if (const auto obstacle = back_end.obstacle()) GTEST_SKIP() << *obstacle;
  const bool needs_clusters = trial.kind.name.ends_with("cluster") || trial.kind.name == "split";
  if (needs_clusters && back_end.options().target.max_cluster_blocks == 1)
    GTEST_SKIP() << "this GPU has no clusters";
  if (trial.needs_warpgroups() && !back_end.options().target.has_warpgroup_products())
    GTEST_SKIP() << "this GPU has no wgmma";

  const auto compile = [&](Module model) {
    CompileOptions options = back_end.options();
    turn_knobs(trial, model.dimensions, options);
    return CompiledModule(std::move(model), options);
  };
  expect_language_model_matches([&] { return trial.record(); }, compile, back_end.tolerance(),
                                noise_for(trial.cell, trial.precision));
}

TEST_P(Teams, AreAmongTheCandidates) {
  CompileOptions options{.target = Target::cuda(90),
                         .precision = GetParam().precision,
                         .scan = ScanStrategy::kPersistent};
  turn_knobs(GetParam(), GetParam().record().dimensions, options);
}

INSTANTIATE_TEST_SUITE_P(, Teams, ::testing::ValuesIn(all_trials()),
                         ::testing::PrintToStringParamName());

// The assembler notes where it must wait between two of them.
TEST(Warpgroups, OverlapTheirInstructions) {
  Module model =
      record_stock_model("ptb-small", {{"hidden", "650"}, {"layers", "1"}, {"batch", "128"}});
  model.dimensions.at("vocab") = 31;
  keep_entry_points(model, {"train_step"});
  const auto compilation =
      compile_for_sm_90(std::move(model), Precision::kBF16, ScanStrategy::kPersistent);
  if (!compilation) GTEST_SKIP() << "NVRTC is not installed";
  EXPECT_NE(compilation->explanation.find("with wgmma"), std::string::npos);
  for (const GeneratedSource& source : compilation->sources)
    EXPECT_EQ(source.log.find("wgmma"), std::string::npos) << source.log;
}

}  // namespace
}  // namespace lmc::testing
