// What a program that embeds the runtime relies on, through the C++ header, on both devices.
#include <dlpack/dlpack.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cstdlib>
#include <future>
#include <lmc/runtime.hpp>
#include <new>
#include <optional>

#include "compiler/formats/text.h"
#include "runtime/core/safetensors.h"
#include "tests/harness/back_end.h"
#include "tools/check/caller_memory.h"

namespace {
thread_local int64_t allocations = 0;
}

// AddressSanitizer's own nothrow form would not call the other.
void* operator new(size_t bytes, const std::nothrow_t&) noexcept {
  ++allocations;
  return std::malloc(bytes);
}
void* operator new(size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }

namespace lmc::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

// With every weight w, a step makes h = 2 w h + x in all four places, if they start equal.
constexpr std::string_view kModule = R"(
property lowercase = "true"
parameter @w : f32[2,2] = constant(1)
state @rnn.h : f32[2,2]
state @calls : i64[]
func @step(%x: f32[2,2]) {
  %w = load @w : f32[2,2]
  %h = load @rnn.h : f32[2,2]
  %hw = matmul %h, %w
  %next = add %hw, %x
  store %next, @rnn.h
  return y = %next
}
func @train() {
  %w = load @w : f32[2,2]
  %twice = add %w, %w
  store %twice, @w
  return
}
)";

auto fails_with(const char* message) { return ThrowsMessage<rt::Error>(HasSubstr(message)); }

rt::Plan compile_plan(const BackEnd& back_end, std::string_view vocabulary = {}) {
  CompileOptions options = back_end.options();
  options.takes_strided_views = true;
  return {compile(parse(kModule, "the test"), options, {.vocabulary = vocabulary}).plan,
          "the plan"};
}

double step(rt::Instance& model, float x) {
  lmc_view repeated = rt::view(&x, {2, 2});
  repeated.byte_strides[0] = repeated.byte_strides[1] = 0;
  model.write("x", repeated);
  model.run("step");
  std::array<float, 4> y{};
  rt::check(lmc_read(model.get(), "y", y.data(), sizeof y));
  return y[3];
}

class Api : public ::testing::TestWithParam<Target::Device> {
 protected:
  void SetUp() override {
    const BackEnd back_end{GetParam(), Precision::kF32};
    if (const auto obstacle = back_end.obstacle()) GTEST_SKIP() << *obstacle;
    plan_.emplace(compile_plan(back_end));
    model_.emplace(*plan_, rt::Options(1));
  }

  std::optional<rt::Plan> plan_;
  std::optional<rt::Instance> model_;
};

TEST_P(Api, ListsWhatAnEntryPointTakesAndGives) {
  EXPECT_STREQ(lmc_plan_entry_input(plan_->get(), "step", 0)->name, "x");
  EXPECT_EQ(lmc_plan_entry_output(plan_->get(), "step", 0), &plan_->tensor("y"));
  EXPECT_EQ(lmc_plan_entry_input(plan_->get(), "step", 1), nullptr);
  EXPECT_EQ(lmc_plan_entry_input(plan_->get(), "train", 0), nullptr);
  EXPECT_EQ(lmc_plan_entry_output(plan_->get(), "absent", 0), nullptr);
}

TEST_P(Api, ForkedStatesGoTheirOwnWays) {
  EXPECT_EQ(step(*model_, 1), 1);
  rt::State left(*model_, "rnn.");
  const rt::State right = left.fork();
  EXPECT_EQ(step(*model_, 10), 12);
  left.save(*model_);
  right.restore(*model_);
  EXPECT_EQ(step(*model_, 100), 102);
  left.restore(*model_);
  EXPECT_EQ(step(*model_, 0), 24);
  model_->reset_state();
  right.restore(*model_);
  EXPECT_EQ(step(*model_, 0), 2);
}

TEST_P(Api, StateMovesThroughAFileToAnotherInstance) {
  const std::string path = ::testing::TempDir() + "lmc_api_state_" + lmc_plan_device(plan_->get());
  step(*model_, 3);
  rt::State(*model_, "").write_file(path);
  rt::Instance other(*plan_, rt::Options(1));
  rt::State::read_file(path).restore(other);
  EXPECT_EQ(step(other, 1), 7);

  model_->save_weights(path);
  EXPECT_THAT([&] { rt::State::read_file(path).restore(other); },
              fails_with("holds w, which is no state of the plan"));
  EXPECT_THAT([&] { rt::State(other, "lstm."); },
              fails_with("no state whose name starts with 'lstm.': it has rnn.h, calls"));
  EXPECT_EQ(step(other, 0), 14);
}

TEST_P(Api, EightThreadsShareWeightsThatOutliveTheirFirstOwner) {
  model_->run("train");
  std::vector<rt::Instance> sharers;
  while (sharers.size() < 8) sharers.push_back(model_->share(rt::Options(1)));
  model_.reset();
  std::vector<std::future<void>> threads;
  for (rt::Instance& sharer : sharers) {
    threads.push_back(std::async(std::launch::async, [&sharer, x = threads.size() + 1.0F] {
      for (int round = 0; round < 50; ++round) {
        sharer.reset_state();
        EXPECT_EQ(step(sharer, x), x);
        EXPECT_EQ(step(sharer, 1), 4 * x + 1);
      }
    }));
  }
}

TEST_P(Api, NobodyChangesSharedWeights) {
  const std::array<float, 4> threes{3, 3, 3, 3};
  const std::string file = runtime::write_safetensors(std::array{runtime::StoredTensor{
      "w", LMC_F32, {2, 2}, {reinterpret_cast<const char*>(threes.data()), sizeof threes}}});
  const auto load = [&](rt::Instance& model) {
    rt::check(lmc_load_weights_memory(model.get(), file.data(), file.size(), "the weights"));
  };
  rt::Instance other = model_->share(rt::Options(1));
  for (rt::Instance* model : {&*model_, &other}) {
    const auto refusal = fails_with("2 instances share these weights");
    EXPECT_THAT([&] { model->run("train"); }, refusal);
    EXPECT_THAT([&] { model->initialize(1); }, refusal);
    EXPECT_THAT([&] { model->write("w", rt::view(threes.data(), {2, 2})); }, refusal);
    EXPECT_THAT([&] { load(*model); }, refusal);
  }
  step(other, 1);
  EXPECT_EQ(step(other, 0), 2);
  model_.reset();
  load(other);
  EXPECT_EQ(step(other, 0), 12);
}

TEST_P(Api, SteadyRunningAllocatesNothing) {
  const CallerMemory memory(GetParam() == kCuda ? Where::kGpu : Where::kHost, 64);
  rt::Instance bound = model_->share(rt::Options(1));
  rt::State state(*model_, "rnn.");
  int64_t before = 0;
  for (int round = 0; round < 4; ++round) {
    if (round == 2) before = allocations;
    model_->reset_state();
    state.restore(*model_);
    step(*model_, 1);
    state.save(*model_);
    lmc_view y =
        rt::view(reinterpret_cast<float*>(memory.data()) + round % 2, {2, 2}, memory.kind());
    y.byte_strides[0] = 32;
    bound.bind("y", y);
    bound.run("step");
    bound.wait();
  }
  EXPECT_EQ(allocations, before);
}

TEST_P(Api, RunsOnTheCallersStream) {
  if (GetParam() == kCpu) {
    model_->set_stream(LMC_OWN_STREAM);
    EXPECT_THAT([&] { model_->set_stream(nullptr); }, fails_with("no CUDA stream"));
    return;
  }
  // The test's copies are on the default stream, so nothing else orders them after these calls.
  const CallerMemory memory(Where::kGpu, 16);
  step(*model_, 1);
  model_->bind("y", rt::view(reinterpret_cast<float*>(memory.data()), {2, 2}, LMC_DEVICE));
  for (int call = 0; call < 19; ++call) {
    if (call == 10) model_->set_stream(nullptr);
    model_->run("step");
  }
  const float expected = (1 << 20) - 1;
  EXPECT_EQ(memory.read(0, 4), std::string(reinterpret_cast<const char*>(&expected), 4));
  model_->set_stream(LMC_OWN_STREAM);
  model_->unbind("y");
  EXPECT_EQ(step(*model_, 0), 2 * expected);
}

TEST_P(Api, TakesDlpackTensors) {
  std::array<float, 6> data{-1, 1, 2, -1, 3, 4};
  std::array<int64_t, 2> shape{2, 2};
  std::array<int64_t, 2> strides{1, 3};
  DLTensor tensor{data.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), strides.data(), 4};
  const auto result = [&] {
    lmc_view view{};
    rt::check(lmc_view_from_dlpack(&tensor, &view));
    model_->bind("x", view);
    model_->reset_state();
    model_->run("step");
    std::vector<double> y(4);
    model_->read("y", y);
    return y;
  };
  EXPECT_THAT(result(), ElementsAre(1, 3, 2, 4));
  tensor.strides = nullptr;
  EXPECT_THAT(result(), ElementsAre(1, 2, -1, 3));
  tensor.dtype.code = kDLUInt;
  EXPECT_THAT(result, fails_with("type with code 1, 32 bits"));
  tensor.device.device_type = kDLROCM;
  EXPECT_THAT(result, fails_with("neither the CPU nor a CUDA GPU"));
}

TEST_P(Api, NeverWritesAnArrayThatDlpackMarksReadOnly) {
  struct Versioned {  // DLManagedTensorVersioned
    std::array<uint32_t, 2> version;
    std::array<void*, 2> owner;
    uint64_t flags;
    DLTensor tensor;
  };
  std::array<float, 4> x{1, 2, 3, 4};
  std::array<float, 4> y{};
  std::array<int64_t, 2> shape{2, 2};
  Versioned array{{1, 0}, {}, 1, {x.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data()}};
  model_->bind_dlpack("x", &array);
  array.tensor.data = y.data();
  const auto bind_output = [&] { model_->bind_dlpack("y", &array); };
  EXPECT_THAT(bind_output, fails_with("cannot bind y: it is written, and the array is read-only"));
  model_->run("step");
  model_->wait();
  EXPECT_THAT(y, ElementsAre(0, 0, 0, 0));

  array.flags = 0;
  bind_output();
  model_->reset_state();
  model_->run("step");
  model_->wait();
  EXPECT_EQ(y, x);
  array.version = {2, 0};
  EXPECT_THAT(bind_output, fails_with("of DLPack 2"));
}

INSTANTIATE_TEST_SUITE_P(, Api, ::testing::Values(kCpu, kCuda),
                         [](const auto& test) { return test.param == kCpu ? "Cpu" : "Gpu"; });

TEST(Text, BecomesIdsAndBack) {
  const BackEnd cpu{kCpu, Precision::kF32};
  EXPECT_THAT([&] { rt::Tokenizer(compile_plan(cpu)); }, fails_with("carries no vocabulary"));
  const rt::Tokenizer tokenizer(compile_plan(cpu, "<eos>\n<unk>\ncafé\nthe\n"));
  EXPECT_EQ(tokenizer.size(), 4);
  EXPECT_EQ(tokenizer.id("the"), 3);
  EXPECT_EQ(tokenizer.id("tea"), -1);
  EXPECT_STREQ(tokenizer.token(2), "café");
  EXPECT_EQ(tokenizer.token(4), nullptr);

  const std::vector<int32_t> ids = tokenizer.encode("The  cafe\u0301\r\n\nthe tea");
  EXPECT_THAT(ids, ElementsAre(3, 2, 0, 3, 1));
  EXPECT_EQ(tokenizer.decode(ids), "the café\nthe <unk>");
  EXPECT_THAT(tokenizer.encode({}), ElementsAre());
  EXPECT_EQ(tokenizer.decode({}), "");
  EXPECT_THAT([&] { tokenizer.encode("caf\xe9 "); }, fails_with("UTF-8"));
  EXPECT_THAT([&] { tokenizer.decode({-1}); }, fails_with("id -1 is outside a vocabulary of 4"));

  std::array<int32_t, 2> few{7, 7};
  size_t count = 0;
  EXPECT_THAT([&] { rt::check(lmc_encode(tokenizer.get(), "a b c", 5, few.data(), 2, &count)); },
              fails_with("has 3 ids, and the call has room for 2"));
  EXPECT_EQ(count, 3);
  EXPECT_THAT(few, ElementsAre(7, 7));
}

}  // namespace
}  // namespace lmc::testing
