// Stateless plans, as a forward and a backward call, against the interpreter.
#include <gmock/gmock.h>

#include <cstdlib>
#include <future>

#include "compiler/builder/layers.h"
#include "compiler/builder/scan.h"
#include "compiler/passes/memory/halve_scans.h"
#include "support/error.h"
#include "tests/calls/caller.h"
#include "tests/harness/back_end.h"
#include "tests/harness/random_scan.h"
#include "tools/check/driver.h"

namespace lmc::testing {
namespace {

using enum Precision;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

struct Trial {
  BackEnd back_end;
  int seed;

  Kinks kinks() const { return back_end.precision >= kTF32 ? Kinks::kAvoided : Kinks::kAllowed; }
};

void PrintTo(const Trial& trial, std::ostream* out) {
  *out << trial.back_end.name() << '_' << trial.seed;
}

std::vector<Trial> trials(std::initializer_list<BackEnd> back_ends, int each) {
  std::vector<Trial> all;
  for (int seed = 0; const BackEnd& back_end : back_ends) {
    for (int i = 0; i < each; ++i) all.push_back({back_end, seed++});
  }
  return all;
}

const auto kOnCpu = ::testing::ValuesIn(trials({{kCpu, kF64}, {kCpu, kF32}}, 2));
const auto kOnGpu = ::testing::ValuesIn(trials({{kCuda, kF32, ScanStrategy::kPersistent},
                                                {kCuda, kBF16, ScanStrategy::kPersistent},
                                                {kCuda, kF32, ScanStrategy::kStepwise},
                                                {kCuda, kBF16, ScanStrategy::kStepwise},
                                                {kCuda, kF64}},
                                               2));

class TwoCalls : public ::testing::TestWithParam<Trial> {
 protected:
  void SetUp() override {
    if (const auto obstacle = back_end.obstacle()) GTEST_SKIP() << *obstacle;
  }

  const BackEnd& back_end = GetParam().back_end;
};

TEST_P(TwoCalls, MatchTheInterpreter) {
  Module module = record_random_scan(GetParam().seed, GetParam().kinks());
  const Samples samples(module);
  const Stateless callee(module, back_end.options(), later_of(module));
  expect_like_interpreter(callee, samples.draw(100), back_end.tolerance());
}

TEST_P(TwoCalls, MatchItInHalves) {
  CompileOptions options = back_end.options();
  options.ranks[kHalvingKnob] = 30;
  const bool is_large = std::getenv("LMC_TEST_LARGE") != nullptr;
  for (int round = 0; round < (is_large ? 8 : 1); ++round) {
    const int seed = GetParam().seed + 100 * round;
    SCOPED_TRACE(strf("seed {}", seed));
    Module module = record_random_scan(seed, GetParam().kinks());
    const Samples samples(module);
    const Stateless callee(module, options, later_of(module));
    expect_like_interpreter(callee, samples.draw(100), back_end.tolerance());
  }
}

TEST_P(TwoCalls, MatchItBelowTheirBounds) {
  Module module = record_random_scan(GetParam().seed, GetParam().kinks(), /*has_dimensions=*/true);
  const Samples samples(module);
  CompileOptions options = back_end.options();
  options.bounds = {{"steps", 4096}, {"batch", 20}};
  const Stateless callee(module, options, later_of(module));
  for (const auto& [steps, batch] : {std::pair(1, 1), {2, 20}, {5, 7}, {35, 2}}) {
    SCOPED_TRACE(strf("{} steps of {} rows", steps, batch));
    module.dimensions = {{"steps", steps}, {"batch", batch}};
    expect_like_interpreter(callee, samples.draw(100), back_end.tolerance());
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, TwoCalls, kOnCpu, ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Gpu, TwoCalls, kOnGpu, ::testing::PrintToStringParamName());

using Captured = TwoCalls;

// The capture is the first use of cuBLAS, and in the strictest mode.
TEST_P(Captured, CallsGiveTheSameBits) {
  Module module = record_random_scan(GetParam().seed, GetParam().kinks());
  const Samples samples(module);
  const Stateless callee(module, back_end.options(), later_of(module));
  Caller caller(callee, samples.draw(100));
  constexpr unsigned kNonBlocking = 1;
  constexpr int kGlobalMode = 0;
  void* stream = nullptr;
  void* graph = nullptr;
  void* executable = nullptr;
  call_driver("cuStreamCreate", &stream, kNonBlocking);
  call_driver("cuStreamBeginCapture_v2", stream, kGlobalMode);
  caller.enqueue(0, stream);
  check(lmc_function_check(callee.function.get(), /*wait=*/1));
  caller.enqueue(1, stream);
  call_driver("cuStreamEndCapture", stream, &graph);
  call_driver("cuGraphInstantiateWithFlags", &executable, graph, uint64_t{0});
  for (int replay = 0; replay < 2; ++replay) {
    call_driver("cuGraphLaunch", executable, stream);
    call_driver("cuStreamSynchronize", stream);
    const NamedElements results = caller.take_outputs(0);
    const NamedElements gradients = caller.take_outputs(1);
    EXPECT_TRUE(caller.forward() == results);
    EXPECT_TRUE(caller.backward() == gradients);
  }
  call_driver("cuGraphExecDestroy", executable);
  call_driver("cuGraphDestroy", graph);
  call_driver("cuStreamDestroy_v2", stream);
}

INSTANTIATE_TEST_SUITE_P(Gpu, Captured, kOnGpu, ::testing::PrintToStringParamName());

Module recorded(const std::function<void(EntryPoint&)>& record) {
  Builder model;
  model.entry_point("run", record);
  return model.finish();
}

Module lookup_module() {
  return recorded([](EntryPoint& entry) {
    const Value table = entry.input("table", {DType::kF32, {4, 2}});
    entry.output("rows", gather(table, entry.input("ids", {DType::kI32, {2}})));
  });
}

NamedElements lookup_of(double id) {
  return {{"table", {0, 1, 2, 3, 4, 5, 6, 7}}, {"ids", {1, id}}};
}

using OneCall = TwoCalls;

TEST_P(OneCall, ReportsAFaultOnceAndGoesOn) {
  const Module module = lookup_module();
  const Stateless callee(module, back_end.options());
  EXPECT_THAT([&] { Caller(callee, lookup_of(9)).forward(); },
              ThrowsMessage<Error>(HasSubstr("id 9 in %ids is out of range")));
  EXPECT_EQ(Caller(callee, lookup_of(3)).forward().at("rows"), (Elements{2, 3, 6, 7}));
}

TEST_P(OneCall, ServesSeveralThreads) {
  const Module module = lookup_module();
  const Stateless callee(module, back_end.options());
  std::vector<Caller> callers;
  for (const double id : {0, 1, 2, 3}) callers.emplace_back(callee, lookup_of(id));
  std::vector<std::future<void>> threads;
  for (const Caller& caller : callers) {
    threads.push_back(std::async(std::launch::async, [&caller] {
      for (int i = 0; i < 200; ++i) caller.enqueue(0);
    }));
  }
  for (std::future<void>& thread : threads) thread.get();
  for (const double id : {0, 1, 2, 3}) {
    EXPECT_EQ(callers[static_cast<size_t>(id)].take_outputs(0).at("rows"),
              (Elements{2, 3, 2 * id, 2 * id + 1}));
  }
}

INSTANTIATE_TEST_SUITE_P(, OneCall, ::testing::Values(Trial{{kCpu, kF32}}, Trial{{kCuda, kF32}}),
                         ::testing::PrintToStringParamName());

CompileOptions on_cpu() { return BackEnd{kCpu, kF32}.options(); }

TEST(Stateless, RefusesBadCalls) {
  const Module module = lookup_module();
  const Stateless callee(module, on_cpu());
  alignas(16) char memory[64] = {};
  const auto refusal = [&](std::vector<const void*> tensors, auto run) {
    const lmc_call call{
        .size = sizeof call, .tensors = tensors.data(), .tensor_count = tensors.size()};
    const std::unique_ptr<lmc_status, DestroyHandle> status(run(callee.function.get(), &call));
    return std::string(lmc_status_message(status.get()));
  };
  EXPECT_THAT(refusal({memory}, lmc_function_forward),
              HasSubstr("@run has 2 inputs and 1 output, but the call has 1 tensor"));
  EXPECT_THAT(refusal({memory, nullptr, memory + 32}, lmc_function_forward),
              HasSubstr("'ids' is null"));
  EXPECT_THAT(refusal({memory, memory, memory + 36}, lmc_function_forward),
              HasSubstr("'rows' must start at a multiple of 16 bytes"));
  EXPECT_THAT(refusal({}, lmc_function_backward), HasSubstr("it has no backward call"));
  EXPECT_THAT([&] { create_instance(*callee.plan, 1); },
              ThrowsMessage<Error>(HasSubstr("it is stateless")));
  const PlanHandle usual = load_plan(compile(lookup_module(), on_cpu()).plan, "a plan");
  EXPECT_THAT([&] { create_function(*usual, 1); }, ThrowsMessage<Error>(HasSubstr("--stateless")));
}

TEST(Stateless, RefusesWhatCannotBeSplit) {
  const auto refuses = [](const Module& module, const std::string& later, const char* reason) {
    EXPECT_THAT([&] { Stateless(module, on_cpu(), {later}); },
                ThrowsMessage<Error>(HasSubstr(reason)));
  };
  refuses(lookup_module(), "ids", "the forward one needs it");
  refuses(lookup_module(), "other", "no input or output 'other'");
  refuses(recorded([](EntryPoint& entry) { entry.output("y", entry.parameter("w", {2}, {})); }),
          "y", "cannot keep the parameter 'w'");
}

TEST(Stateless, SavesALaterOutputOfAForwardScan) {
  Module module = recorded([](EntryPoint& entry) {
    const Value xs = entry.input("xs", {DType::kF32, {5, 3}});
    const Step all = scan({zeros({DType::kF32, {3}})}, {xs}, [](Value h, Value x) {
      return Step{{tanh(h + x)}, {h * x}};
    });
    entry.output("result", all.carries[0]);
    entry.output("products", all.emits[0]);
  });
  const Samples samples(module);
  expect_like_interpreter(Stateless(module, on_cpu(), later_of(module)), samples.draw(1), 1e-5);
}

// In bf16 the backward call casts `hs * probe`, which the forward scan must not take over.
TEST(Stateless, KeepsLaterInputsOutOfTheForwardScan) {
  Module module = recorded([](EntryPoint& entry) {
    const Value w = entry.input("w", {DType::kF32, {64, 64}});
    const Value xs = entry.input("xs", {DType::kF32, {5, 8, 64}});
    const Value hs = scan({zeros({DType::kF32, {8, 64}})}, {xs}, [&](Value h, Value x) {
                       h = tanh(x + matmul(h, w));
                       return Step{{h}, {h}};
                     }).emits[0];
    entry.output("result", hs);
    entry.output("gradient", matmul(hs * entry.input("probe", hs.type()), w));
  });
  CompileOptions options{.target = Target::cuda(90), .precision = kBF16, .is_stateless = true};
  options.later = later_of(module);
  const auto compilation = compile_with_nvrtc(std::move(module), options);
  if (!compilation) GTEST_SKIP() << "NVRTC is not installed";
  EXPECT_THAT(compilation->explanation, HasSubstr("@run.backward"));
}

}  // namespace
}  // namespace lmc::testing
