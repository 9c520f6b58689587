// f16 on each device: every conversion to the bit, long sums, and scans under each strategy.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "compiler/analysis/constants.h"
#include "compiler/builder/builder.h"
#include "compiler/builder/layers.h"
#include "compiler/builder/scan.h"
#include "support/error.h"
#include "tests/harness/back_end.h"
#include "tests/numerics/comparison.h"
#include "tools/check/comparison.h"
#include "tools/check/deviation.h"
#include "tools/reference/interpreter.h"

namespace lmc::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr DType kF16 = DType::kF16;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int kInfinityCode = 0x7c00;

/// By the definition in IEEE 754. The code of infinity gives 2^16, where rounding takes it to lie.
double value_of(int code) {
  const int exponent = code >> 10;
  const int fraction = code & 0x3ff;
  return exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
}

/// Every f16, every tie between two, and the f32 on either side of each tie.
struct Roundings {
  Roundings() {
    for (int code = 0; code < kInfinityCode; ++code) {
      const double low = value_of(code);
      const double high = code + 1 < kInfinityCode ? value_of(code + 1) : kInfinity;
      const auto tie = static_cast<float>((low + value_of(code + 1)) / 2);
      add(low, low);
      add(std::nextafter(tie, 0.0F), low);
      add(tie, code % 2 == 0 ? low : high);
      add(std::nextafter(tie, INFINITY), high);
    }
    add(std::numeric_limits<float>::denorm_min(), 0);
    add(std::numeric_limits<float>::max(), kInfinity);
    add(kInfinity, kInfinity);
    add(std::nan(""), std::nan(""));
  }

  void add(double from, double to) {
    given.insert(given.end(), {from, -from});
    rounded.insert(rounded.end(), {to, -to});
  }

  Elements given;
  Elements rounded;
};

bool is_same(double a, double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

TEST(F16Constants, RoundToNearestEven) {
  const auto [given, rounded] = Roundings();
  for (size_t i = 0; i < given.size(); ++i) {
    const std::optional<double> folded = convert(given[i], kF16);
    ASSERT_EQ(folded.has_value(), std::isfinite(rounded[i])) << given[i];
    ASSERT_TRUE(!folded || is_same(*folded, rounded[i])) << given[i];
  }
}

class F16 : public ::testing::TestWithParam<BackEnd> {
  void SetUp() override {
    if (const auto obstacle = GetParam().obstacle()) GTEST_SKIP() << *obstacle;
  }
};

std::string name_of(const ::testing::TestParamInfo<BackEnd>& test) { return test.param.name(); }

TEST_P(F16, KernelsConvertEveryValue) {
  const auto [given, rounded] = Roundings();
  const Shape shape{std::ssize(given)};
  Builder model;
  model.entry_point("f", [&](EntryPoint& entry) {
    entry.output("narrowed", cast(entry.input("wide", {DType::kF32, shape}), kF16));
    entry.output("widened", widened(entry.input("narrow", {kF16, shape})));
  });
  CompiledModule compiled(model.finish(), GetParam().options());
  compiled.write("wide", given);
  compiled.write("narrow", rounded);
  compiled.run("f");
  for (const char* output : {"narrowed", "widened"}) {
    const Elements found = compiled.read(output);
    for (size_t i = 0; i < given.size(); ++i)
      ASSERT_TRUE(is_same(found.at(i), rounded[i])) << output << " " << given[i] << " " << found[i];
  }
}

TEST_P(F16, SumsAreTakenInF32) {
  constexpr int64_t kRows = 70000;  // more than the largest f16
  Builder model;
  model.entry_point("f", [&](EntryPoint& entry) {
    const Value x = entry.input("x", {kF16, {kRows, 2}});
    entry.output("sum", sum(x * 0.5, {0}));
    entry.output("mean", mean(x, {0}));
    entry.output("log_softmax", max(log_softmax(x, 0), {0}));
    entry.output("norm", norm(slice(x, 0, 0, 4) * 1000, {0}));
  });
  CompiledModule compiled(model.finish(), GetParam().options());
  compiled.write("x", Elements(2 * kRows, 1));
  compiled.run("f");
  EXPECT_THAT(compiled.read("sum"), ElementsAre(35008, 35008));
  EXPECT_THAT(compiled.read("mean"), ElementsAre(1, 1));
  EXPECT_THAT(compiled.read("log_softmax"), ElementsAre(-11.15625, -11.15625));
  EXPECT_THAT(compiled.read("norm"), ElementsAre(2000, 2000));
}

INSTANTIATE_TEST_SUITE_P(, F16,
                         ::testing::Values(BackEnd{kCpu, Precision::kF32},
                                           BackEnd{kCuda, Precision::kF32},
                                           BackEnd{kCuda, Precision::kBF16}),
                         name_of);

/// A carry, a matmul and a reduction, all in f16.
Module recurrence(int64_t width) {
  Builder model;
  model.entry_point("f", [&](EntryPoint& entry) {
    const double bound = 1 / std::sqrt(width);
    const Value r = cast(entry.parameter("r", {width, width}, uniform(-bound, bound)), kF16);
    const Value xs = entry.input("xs", {kF16, {6, 5, width}});
    const Step all = scan({zeros({kF16, {5, width}})}, {xs}, [&](Value h, Value x) {
      h = tanh(cast(linear(h, r), kF16) + x - max(h, {1}, kKeepAxes) * 0.25);
      return Step{.carries = {h}, .emits = {h}};
    });
    entry.output("hs", all.emits[0]);
  });
  return model.finish();
}

using F16Scan = F16;

TEST_P(F16Scan, MatchesTheInterpreter) {
  for (const int64_t width : {37, 650}) {
    Module module = recurrence(width);
    CompiledModule compiled(recurrence(width), GetParam().options());
    Interpreter reference(module);
    const ComparisonOptions options{GetParam().precision, tolerance_of(Precision::kTF32)};
    for (const Finding& finding : compare_executors(module, compiled, reference, options))
      EXPECT_FALSE(finding.differs()) << width << ": " << finding.explain();
  }
}

INSTANTIATE_TEST_SUITE_P(
    , F16Scan,
    ::testing::Values(BackEnd{kCpu, Precision::kF32},
                      BackEnd{kCuda, Precision::kF32, ScanStrategy::kStepwise},
                      BackEnd{kCuda, Precision::kF32, ScanStrategy::kPersistent},
                      BackEnd{kCuda, Precision::kBF16, ScanStrategy::kStepwise},
                      BackEnd{kCuda, Precision::kBF16, ScanStrategy::kPersistent}),
    name_of);

TEST(PersistentF16, MultipliesOnTensorCores) {
  const auto compilation =
      compile_for_sm_90(recurrence(37), Precision::kF32, ScanStrategy::kPersistent);
  if (!compilation) GTEST_SKIP() << "NVRTC is not installed";
  std::string all;
  for (const GeneratedSource& source : compilation->sources) all += source.text;
  EXPECT_THAT(all, HasSubstr("using T = f16;"));
  EXPECT_THAT(all, HasSubstr("using Tile = TensorTile<"));
}

TEST(PersistentF16, RefusesAGpuWithoutThem) {
  const CompileOptions options{Target::cuda(75), Precision::kF32, ScanStrategy::kPersistent};
  EXPECT_THAT([&] { compile(recurrence(37), options); },
              ThrowsMessage<Error>(HasSubstr("its f16 matmul needs the tensor cores of sm_80")));
}

}  // namespace
}  // namespace lmc::testing
