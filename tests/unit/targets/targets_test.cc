// Plans for GPUs that need not be present.
#include <gmock/gmock.h>

#include <algorithm>

#include "compiler/passes/pass.h"
#include "models/stock.h"
#include "runtime/core/gpu_architecture.h"
#include "schema/envelope.h"
#include "schema/plan_generated.h"
#include "support/error.h"
#include "tests/harness/back_end.h"
#include "tools/check/comparison.h"
#include "tools/check/compiled_module.h"

namespace lmc::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr std::string_view kElfMagic = "\177ELF";

/// Only a training step, of a cell with both products and reductions. It is too wide for one block.
Module training_step(const Bindings& dimensions = {}) {
  Module model = record_stock_model(
      "ptb-small",
      {{"cell", "layer-norm-lstm"}, {"hidden", "160"}, {"layers", "1"}, {"batch", "4"}});
  for (const auto& [name, extent] : dimensions) model.dimensions.at(name) = extent;
  model.dimensions.at("vocab") = 50;
  model.functions.remove_if([](const Function& function) { return function.name != "train_step"; });
  return model;
}

std::optional<Compilation> compile_for(const Target& target) {
  return compile_with_nvrtc(training_step(), {.target = target,
                                              .precision = target.default_precision(),
                                              .scan = ScanStrategy::kPersistent,
                                              .takes_strided_views = false});
}

using KnownGpu = ::testing::TestWithParam<int>;

TEST_P(KnownGpu, GetsMachineCodeForPersistentScans) {
  const auto compilation = compile_for(Target::cuda(GetParam()));
  if (!compilation) GTEST_SKIP() << "NVRTC is not installed";
  EXPECT_THAT(compilation->explanation, HasSubstr(strf("plan for cuda sm_{} ", GetParam())));
  EXPECT_THAT(compilation->explanation, HasSubstr("(scan_"));
  EXPECT_THAT(compilation->explanation, Not(HasSubstr("PTX")));
  EXPECT_TRUE(compilation->plan.find(kElfMagic) != std::string::npos);
}

INSTANTIATE_TEST_SUITE_P(, KnownGpu,
                         ::testing::Values(75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121),
                         ::testing::PrintToStringParamName());

TEST(NamedGpu, MayGiveItsMultiprocessors) {
  const Target rtx_4070 = Target::parse("cuda:sm_89:46");
  EXPECT_EQ(rtx_4070.multiprocessors, 46);
  EXPECT_EQ(to_string(rtx_4070), "cuda:sm_89:46");
  EXPECT_EQ(to_string(Target::parse("cuda:sm_90:132")), "cuda:sm_90");
  for (const char* text :
       {"cuda:sm_89:", "cuda:sm_89:0", "cuda:sm_89:-4", "cuda:sm_89:4x", "cuda:sm_"}) {
    EXPECT_THAT([&] { Target::parse(text); },
                ::testing::ThrowsMessage<Error>(HasSubstr("cuda:sm_89:46")));
  }
}

TEST(NamedGpu, HasLargeClustersOnlyIfItIsTheUsualCardOrSaysSo) {
  EXPECT_EQ(Target::parse("cuda:sm_90").max_cluster_blocks, 16);
  EXPECT_EQ(Target::parse("cuda:sm_90:78").max_cluster_blocks, 8);
  EXPECT_EQ(Target::cuda(90, 114, 16).max_cluster_blocks, 16);
  EXPECT_EQ(Target::cuda(90, 132, 10).max_cluster_blocks, 10);
}

TEST(UnknownGpu, GetsPtx) {
  const auto compilation = compile_for(Target::cuda(130));
  if (!compilation) GTEST_SKIP() << "NVRTC is not installed";
  EXPECT_THAT(compilation->explanation, HasSubstr("plan for cuda compute_121 "));
  EXPECT_THAT(compilation->explanation, HasSubstr("holds PTX"));
  EXPECT_THAT(compilation->explanation, HasSubstr("(scan_"));
  EXPECT_TRUE(compilation->plan.find(".target sm_121") != std::string::npos);
  EXPECT_TRUE(compilation->plan.find(kElfMagic) == std::string::npos);
}

TEST(UnknownGpu, IsDescribedWithCaution) {
  const Target target = Target::cuda(107, 160);
  EXPECT_EQ(to_string(target), "cuda:sm_107:160");
  EXPECT_EQ(target.architecture, "compute_103");
  EXPECT_EQ(target.multiprocessors, 160);
  EXPECT_EQ(target.shared_bytes_per_block, 64 * 1024);
  EXPECT_EQ(target.max_cluster_blocks, 1);
  EXPECT_THAT([] { Target::cuda(70); },
              ::testing::ThrowsMessage<Error>(HasSubstr("sm_75 or later")));
}

TEST(UnknownGpu, PlanRunsOnALaterOne) {
  const BackEnd back_end{kCuda, Precision::kBF16, ScanStrategy::kPersistent};
  if (const auto obstacle = back_end.obstacle()) GTEST_SKIP() << *obstacle;
  const Target present = back_end.options().target;
  if (present.compute_capability < 80) GTEST_SKIP() << "the GPU is older than the PTX";
  const ComparisonOptions options{.precision = back_end.precision,
                                  .tolerance = back_end.tolerance(),
                                  .noise = rounding_noise(back_end.precision)};
  const auto attempt = [&](const Bindings& fewer) {
    CompiledModule ptx(training_step(fewer), {Target::cuda(85), back_end.precision, back_end.scan});
    CompiledModule exact(training_step(fewer), {present, Precision::kF64, ScanStrategy::kStepwise});
    Module model = training_step(fewer);
    run_pass("bind-dimensions", model, {});
    const std::vector<Finding> findings = compare_executors(model, ptx, exact, options);
    for (const Finding& finding : findings) EXPECT_FALSE(finding.differs()) << finding.explain();
    return worst_verdict(findings);
  };
  Module model = training_step();
  EXPECT_EQ(judge_over_fewer_steps(model, attempt), Verdict::kAgrees);
}

/// The plan, with the last block of its first kernel whose blocks wait for each other left out.
std::string with_a_block_missing(const std::string& file) {
  const auto contents =
      plan::UnPackPlan(unseal(file, FileKind::kPlan, "the plan").flatbuffer.data());
  const auto waits = std::ranges::find_if(contents->kernels,
                                          [](const auto& kernel) { return kernel->co_resident; });
  if (waits == contents->kernels.end()) throw Error("no kernel's blocks wait for each other");
  --(*waits)->blocks;
  flatbuffers::FlatBufferBuilder builder;
  plan::FinishPlanBuffer(builder, plan::Plan::Pack(builder, contents.get()));
  return seal({{reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()}});
}

TEST(PersistentKernel, ReportsABlockThatNeverComes) {
  const BackEnd back_end{kCuda, Precision::kF32, ScanStrategy::kPersistent};
  if (const auto obstacle = back_end.obstacle()) GTEST_SKIP() << *obstacle;
  CompileOptions options = back_end.options();
  options.target.max_cluster_blocks = 1;
  const std::string plan = compile(training_step(), options).plan;
  CompiledModule crippled(load_plan(with_a_block_missing(plan), "the plan"));
  crippled.run("train_step");
  EXPECT_THAT([&] { crippled.read("loss"); },
              ::testing::ThrowsMessage<Error>(HasSubstr("waited in vain for the others")));
}

TEST(Runtime, TakesPtxOnLaterGpusAndMachineCodeOnItsOwn) {
  using runtime::runs_on_gpu;
  EXPECT_TRUE(runs_on_gpu(Target::cuda(130).architecture, 130));
  EXPECT_TRUE(runs_on_gpu("compute_90", 90));
  EXPECT_FALSE(runs_on_gpu("compute_120", 90));
  EXPECT_FALSE(runs_on_gpu("compute_", 90));
  EXPECT_FALSE(runs_on_gpu("compute_90a", 100));
  EXPECT_TRUE(runs_on_gpu("sm_90", 90));
  EXPECT_FALSE(runs_on_gpu("sm_90", 100));
}

}  // namespace
}  // namespace lmc::testing
