// Loading plans: what they say of themselves, and which ones are refused.

#include <cstdlib>
#include <iostream>

#include "runtime/core/plan.h"
#include "schema/envelope.h"
#include "tests/unit/runtime/harness.h"
#include "tests/unit/runtime/plan_builder.h"

namespace lmc::test {
namespace {

/// x and y are f32[4,4]. Command 0 is a launch, and command 1 a loop over the rows of a product.
PlanBuilder valid_plan(const std::string& architecture = "x86-64") {
  PlanBuilder builder(architecture);
  const uint32_t x = builder.tensor("x", Role::Input, DType::F32, {4, 4});
  const uint32_t y = builder.tensor("y", Role::Output, DType::F32, {4, 4});
  const uint32_t sum = builder.scratch(64);
  builder.entry("f", {builder.add(16, view(sum), view(x), view(x)),
                      loop(4, {product(1, 4, 4, matrix(view(x, 48, {-16}), DType::F32, 4),
                                       matrix(view(sum), DType::F32, 4),
                                       matrix(view(y, 0, {16}), DType::F32, 4))})});
  return builder;
}

plan::CommandT& command(plan::PlanT& plan, size_t i) { return *plan.entries[0]->commands[i]; }
plan::LaunchT& launch(plan::PlanT& plan) { return *command(plan, 0).action.AsLaunch(); }
plan::LoopT& rows(plan::PlanT& plan) { return *command(plan, 1).action.AsLoop(); }
plan::ProductT& matmul(plan::PlanT& plan) { return *rows(plan).body[0]->action.AsProduct(); }
plan::BindingT& binding(plan::PlanT& plan) {
  return *(plan.tensors[0]->binding = std::make_unique<plan::BindingT>());
}

std::string refusal(const std::string& file) {
  return error_of([&] { const Loaded loaded(file); });
}

TEST(Plan, DescribesItself) {
  PlanBuilder builder = valid_plan();
  builder.plan.dimensions.emplace_back(new plan::DimensionT{{}, "batch", 20});
  builder.plan.properties.emplace_back(new plan::PropertyT{{}, "lr", "1"});
  builder.plan.model = {1, 2, 3};
  const Loaded loaded(builder.file("", "a\nb\n"), /*threads=*/3);
  const lmc_plan* plan = loaded.plan();

  EXPECT_STREQ(lmc_plan_device(plan), "cpu");
  EXPECT_STREQ(lmc_plan_precision(plan), "f32");
  EXPECT_EQ(lmc_plan_arena_bytes(plan), 512 + 64);
  EXPECT_EQ(lmc_plan_dimension(plan, "batch"), 20);
  EXPECT_EQ(lmc_plan_dimension(plan, "steps"), -1);
  EXPECT_STREQ(lmc_plan_property(plan, "lr"), "1");
  EXPECT_EQ(lmc_plan_property(plan, "decay"), nullptr);
  EXPECT_STREQ(lmc_plan_entry_name(plan, 0), "f");
  EXPECT_EQ(lmc_plan_entry_name(plan, lmc_plan_entry_count(plan)), nullptr);
  EXPECT_EQ(lmc_plan_tensor(plan, lmc_plan_tensor_count(plan)), nullptr);
  const lmc_tensor_info* y = lmc_plan_find_tensor(plan, "y");
  ASSERT_EQ(y, lmc_plan_tensor(plan, 1));
  EXPECT_EQ(std::tuple(y->role, y->dtype, y->rank, y->shape[1], y->bytes),
            std::tuple(LMC_OUTPUT, LMC_F32, 2, 4, 64));
  size_t size = 0;
  EXPECT_STREQ(lmc_plan_vocabulary(plan, &size), "a\nb\n");
  EXPECT_NE(lmc_plan_model(plan, &size), nullptr);
  EXPECT_EQ(size, 3);
  EXPECT_EQ(lmc_plan_weights(plan, &size), nullptr);
  EXPECT_CONTAINS(lmc_instance_device_name(loaded.get()), ", 3 threads");
}

TEST(Plan, KeepsTheAlgorithmThatTuningChose) {
  PlanBuilder builder = valid_plan();
  builder.entry("g", {product(4, 4, 4, matrix(view(0), DType::F32, 4),
                              matrix(view(0), DType::F32, 4), matrix(view(1), DType::F32, 4))});
  builder.plan.entries[1]->commands[0]->action.AsProduct()->algorithm = 5;
  const runtime::Plan plan = runtime::read_plan(builder.file(), "the plan");
  EXPECT_EQ(std::get<runtime::Product>(plan.entry("g").commands[0].action).algorithm, 5);
}

TEST(Plan, IsRefusedForEachFlaw) {
  using P = plan::PlanT;
  static constexpr int64_t kHuge = int64_t{1} << 62;
  const std::vector<std::pair<const char*, void (*)(P&)>> flaws{
      {"format version 99", [](P& p) { p.format_version = 99; }},
      {"the target is missing", [](P& p) { p.target.reset(); }},
      {"device 9 is unknown", [](P& p) { p.target->device = plan::Device{9}; }},
      {"precision 9 is unknown", [](P& p) { p.target->precision = plan::Precision{9}; }},
      {"compiled for x86-64-v9", [](P& p) { p.target->architecture = "x86-64-v9"; }},
      {"it has 2 sections", [](P& p) { p.section_bytes.pop_back(); }},
      {"a section has -1 bytes", [](P& p) { p.section_bytes[0] = -1; }},
      {"a size overflows", [](P& p) { p.section_bytes.assign(3, kHuge); }},
      {"no room for its arena", [](P& p) { p.section_bytes[2] = kHuge; }},
      {"buffer 2 lies outside", [](P& p) { --p.section_bytes[2]; }},
      {"buffer 0 is misaligned",
       [](P& p) {
         p.buffers[0] = {4, 64, plan::Section::State};
       }},
      {"section 9 is unknown",
       [](P& p) {
         p.buffers[0] = {0, 64, plan::Section{9}};
       }},
      {"tensor 'x': it names buffer 3", [](P& p) { p.tensors[0]->buffer = 3; }},
      {"scratch section", [](P& p) { p.tensors[0]->buffer = 2; }},
      {"needs 80 bytes", [](P& p) { p.tensors[0]->shape[0] = 5; }},
      {"extent of -4", [](P& p) { p.tensors[0]->shape.assign(2, -4); }},
      {"a size overflows", [](P& p) { p.tensors[0]->shape.assign(2, kHuge); }},
      {"more than 8 axes", [](P& p) { p.tensors[0]->shape.assign(9, 1); }},
      {"dtype 7 is unknown", [](P& p) { p.tensors[0]->dtype = DType{7}; }},
      {"role 4 is unknown", [](P& p) { p.tensors[0]->role = Role{4}; }},
      {"does not suit f32", [](P& p) { p.tensors[0]->fill = plan::Fill::Seed; }},
      {"another tensor has its name", [](P& p) { p.tensors[1]->name = "x"; }},
      {"it names binary 1", [](P& p) { p.kernels[0]->binary = 1; }},
      {"-1 blocks", [](P& p) { p.kernels[0]->blocks = -1; }},
      {"lacks the kernel 'mul'", [](P& p) { p.kernels[0]->symbol = "mul"; }},
      {"could not be loaded: invalid ELF", [](P& p) { p.binaries[0]->code[0] = 0; }},
      {"@f: it names tensor 2", [](P& p) { p.entries[0]->outputs = {2}; }},
      {"@f: it names tensor 2", [](P& p) { p.entries[0]->in_place.emplace_back(0, 2); }},
      {"tensor 'x': it names buffer 3", [](P& p) { binding(p).stand_in = 3; }},
      {"loop is not a launch",
       [](P& p) { binding(p).copy_in.emplace_back(new plan::CommandT(loop(1, {}))); }},
      {"a library has no name",
       [](P& p) {
         p.libraries = {"cuda", ""};
       }},
      {"action is missing", [](P& p) { command(p, 0).action.Reset(); }},
      {"it names lane 64", [](P& p) { command(p, 0).lane = 64; }},
      {"not earlier", [](P& p) { command(p, 1).after = {1}; }},
      {"@f: add: it names kernel 1", [](P& p) { launch(p).kernel = 1; }},
      {"bytes 65 to 65 of buffer 2", [](P& p) { launch(p).arguments[0]->offset = 65; }},
      {"1 loop strides inside 0", [](P& p) { launch(p).arguments[0]->loop_strides = {0}; }},
      {"runs -1 times", [](P& p) { rows(p).count = -1; }},
      {"loop: matmul: a view reaches bytes -16 to 64", [](P& p) { rows(p).count = 5; }},
      {"a size overflows", [](P& p) { rows(p).count = kHuge; }},
      {"reaches bytes 0 to 76", [](P& p) { matmul(p).c->view->loop_strides = {20}; }},
      {"reaches bytes 0 to 76", [](P& p) { matmul(p).b->pitch = 5; }},
      {"rows of 4 elements lie 3 apart", [](P& p) { matmul(p).b->pitch = 3; }},
      {"not aligned", [](P& p) { matmul(p).c->view->loop_strides = {2}; }},
      {"k is 0", [](P& p) { matmul(p).k = 0; }},
      {"no 3 equal parts", [](P& p) { matmul(p).parts = 3; }},
      {"only a GPU takes a product in parts", [](P& p) { matmul(p).parts = 2; }},
      {"a matrix is missing", [](P& p) { matmul(p).a.reset(); }},
      {"a view is missing", [](P& p) { matmul(p).a->view.reset(); }},
      {"no product of f32 and i32", [](P& p) { matmul(p).b->dtype = DType::I32; }},
      {"CPU has no bf16", [](P& p) { matmul(p).a->dtype = matmul(p).b->dtype = DType::BF16; }},
      {"names cuDNN layer 0", [](P& p) { command(p, 0).action.Set(plan::CudnnForwardT()); }},
      {"@refresh: ", [](P& p) { p.refresh.emplace_back(new plan::CommandT); }},
      {"the fault buffer: ", [](P& p) { p.faults = {"fault"}, p.fault_buffer = 3; }}};
  ASSERT_EQ(refusal(valid_plan().file()), "");
  for (const auto& [message, spoil] : flaws) {
    PlanBuilder builder = valid_plan();
    spoil(builder.plan);
    EXPECT_CONTAINS(refusal(builder.file()), message);
  }
}

TEST(Plan, IsRefusedIfSharedPartsUnfold) {
  flatbuffers::FlatBufferBuilder builder;
  const auto value = builder.CreateString(std::string(100'000, 'a'));
  const auto properties =
      builder.CreateVector(std::vector(1000, plan::CreateProperty(builder, 0, value)));
  FinishPlanBuffer(
      builder, CreatePlan(builder, kFormatVersion, plan::CreateTarget(builder), 0, 0, properties));
  const auto* bytes = reinterpret_cast<const char*>(builder.GetBufferPointer());
  EXPECT_CONTAINS(refusal(seal({{bytes, builder.GetSize()}})), "unfolds to more than its own size");
}

TEST(Plan, IsRefusedIfAVectorIsMisaligned) {
  std::string buffer(unseal(valid_plan().file(), FileKind::kPlan, "x").flatbuffer);
  auto* root = flatbuffers::GetMutableRoot<flatbuffers::Table>(buffer.data());
  // Its length is now the low half of its second number, the size of the state.
  uint8_t* offset = root->GetAddressOf(plan::Plan::VT_SECTION_BYTES);
  flatbuffers::WriteScalar(offset, flatbuffers::ReadScalar<uint32_t>(offset) + 12);
  buffer.append(1 << 16, '\0');
  EXPECT_CONTAINS(refusal(seal({buffer})), "a vector is misaligned");
}

TEST(Plan, SurvivesAnyByteChangedUnderAGoodChecksum) {
  PlanBuilder builder = valid_plan();
  builder.plan.binaries[0]->code = {1};
  const std::string file = builder.file();
  const std::string_view flatbuffer = unseal(file, FileKind::kPlan, "x").flatbuffer;
  size_t refused = 0;
  for (size_t i = 0; i < flatbuffer.size(); ++i) {
    std::string changed(flatbuffer);
    changed[i] ^= '\xff';
    changed = seal({changed});
    lmc_plan* plan = nullptr;
    const std::string error =
        message_of(lmc_plan_load_memory(changed.data(), changed.size(), "x", &plan));
    EXPECT_EQ(plan == nullptr, !error.empty());
    refused += plan == nullptr;
    lmc_plan_destroy(plan);
  }
  EXPECT_GT(refused, flatbuffer.size() / 2);
}

TEST(Plan, KeepsItsKernelsApartFromAnotherPlans) {
  PlanBuilder builder;
  const uint32_t x = builder.tensor("x", Role::State, DType::F32, {}, plan::Fill::Constant, 3);
  builder.entry("f", {builder.add(1, view(x), view(x), view(x))});
  const Loaded adding(builder.file());
  const std::string_view code = subtracting_kernels();
  builder.plan.binaries[0]->code.assign(code.begin(), code.end());
  const Loaded subtracting(builder.file());
  adding.run("f");
  subtracting.run("f");
  EXPECT_EQ(adding.read("x"), Values{6});
  EXPECT_EQ(subtracting.read("x"), Values{0});
}

TEST(Plan, ForCudaIsRefusedWithTheReasonThatThereIsNoGpu) {
  lmc_gpu_info gpu{};
  const std::string reason = message_of(lmc_gpu_query(0, &gpu));
  if (reason.empty()) GTEST_SKIP() << "there is a GPU";
  const std::string message = refusal(valid_plan("sm_90").file());
  EXPECT_CONTAINS(message, "cannot run test.plan: " + reason.substr(0, reason.find('\n')));
  if (!reason.starts_with("the NVIDIA driver could not be loaded")) return;
  EXPECT_CONTAINS(message, "needed by: a plan for cuda:sm_90\n  tried:     libcuda.so.1: cannot");
  EXPECT_CONTAINS(message, "to fix:    install version 570 or later of the NVIDIA driver");
}

/// In a process of its own, since a library stays loaded.
TEST(PlanDeathTest, NamesTheCommandThatNeedsAMissingLibrary) {
  lmc_gpu_info gpu{};
  if (!message_of(lmc_gpu_query(0, &gpu)).empty()) GTEST_SKIP() << "there is no GPU";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run_without_libraries = [&gpu] {
    {
      const TemporaryFolder empty;
      const ScopedVariable chosen("LMC_CUDA_PATH", empty.path);
      std::cerr << refusal(valid_plan("sm_" + std::to_string(gpu.architecture)).file());
    }
    std::_Exit(0);
  };
  EXPECT_EXIT(run_without_libraries(), testing::ExitedWithCode(0),
              "cannot run test.plan: cuBLAS 12.8 to .* could not be loaded\n"
              "  needed by: matmul in @f\n"
              "  tried:     .*/libcublasLt.so.12: cannot open shared object file.*\n"
              "  to fix:    put .*--target cpu");
}

}  // namespace
}  // namespace lmc::test
