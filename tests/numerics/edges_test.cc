// Arithmetic where the obvious formula goes wrong. The expected values are PyTorch's.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "compiler/builder/layers.h"
#include "compiler/builder/sampling.h"
#include "compiler/builder/scan.h"
#include "compiler/formats/text.h"
#include "support/error.h"
#include "tests/harness/back_end.h"
#include "tools/check/compiled_module.h"
#include "tools/reference/interpreter.h"
#include "tools/reference/samples.h"

namespace lmc::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Module record(const Type& type, const std::function<Values(Value)>& function) {
  Builder model;
  model.entry_point("f", [&](EntryPoint& entry) {
    for (int i = 0; const Value y : function(entry.input("x", type)))
      entry.output(strf("y{}", i++), y);
  });
  return model.finish();
}

Value slope(Value y, Value x) { return gradient(sum(y), {x})[0]; }

Elements normalised(const Elements& x, int64_t width) {
  Elements y = x;
  for (auto row = y.begin(); row != y.end(); row += width) {
    double mean = 0;
    double variance = 0;
    for (const double each : std::span(row, width)) mean += each / static_cast<double>(width);
    for (const double each : std::span(row, width))
      variance += std::pow(each - mean, 2) / static_cast<double>(width);
    for (double& each : std::span(row, width)) each = (each - mean) / std::sqrt(variance + 1e-5);
  }
  return y;
}

class Edges : public ::testing::TestWithParam<Target::Device> {
 protected:
  void SetUp() override {
    if (const auto obstacle = back_end_.obstacle()) GTEST_SKIP() << *obstacle;
  }

  std::vector<Elements> call(const Type& type, const Elements& x,
                             const std::function<Values(Value)>& function) const {
    Module model = record(type, function);
    const std::vector<std::string> names = model.function("f").output_names;
    CompiledModule compiled(std::move(model), back_end_.options());
    compiled.write("x", x);
    compiled.run("f");
    std::vector<Elements> results;
    results.reserve(names.size());
    for (const std::string& name : names) results.push_back(compiled.read(name));
    return results;
  }

  std::vector<Elements> call(DType dtype, const Elements& x,
                             const std::function<Values(Value)>& function) const {
    return call({dtype, {std::ssize(x)}}, x, function);
  }

  BackEnd back_end_{GetParam(), Precision::kF32};
};

// The widths make one block, a cluster and more of a persistent kernel, whose last block is short.
TEST_P(Edges, LayerNormTakesAMeanThatDwarfsTheSpread) {
  if (GetParam() == kCuda) back_end_.scan = ScanStrategy::kPersistent;
  for (const int64_t width : {7, 203, 5001}) {
    Elements x = sample_floats("x", 6 * width, 2999, 3001);
    for (double& each : x) each = static_cast<float>(each);
    const auto ys = call({DType::kF32, {2, 3, width}}, x, [&](Value xs) {
      const Value gain = constant(1, {DType::kF32, {width}});
      const Step in_a_loop =
          scan({zeros({DType::kF32, {3, width}})}, {xs}, [&](Value h, Value row) {
            h = layer_norm(minimum(abs(h), 0) + row, gain);
            return Step{.carries = {h}, .emits = {h}};
          });
      return Values{layer_norm(xs, gain), in_a_loop.emits[0]};
    });
    for (const Elements& y : ys) {
      EXPECT_THAT(y, ::testing::Pointwise(::testing::DoubleNear(2e-3), normalised(x, width)))
          << width;
    }
  }
}

TEST_P(Edges, LayerNormHasTheSecondDerivativeOfItsDefinition) {
  back_end_.precision = Precision::kF64;
  const auto ys = call(DType::kF32, {0.5, -1, 2, 0.25}, [](Value x) {
    const Value gain = 1 + iota(x.type(), 0);
    const Value deviation = x - mean(x, {0});
    const Value plain = deviation * rsqrt(mean(deviation * deviation, {0}) + 1e-5) * gain;
    const auto twice = [x](Value y) { return slope(exp(slope(tanh(y), x)), x); };
    return Values{twice(layer_norm(x, gain)), twice(plain)};
  });
  EXPECT_THAT(ys[0], ::testing::Pointwise(::testing::DoubleNear(1e-12), ys[1]));
}

TEST_P(Edges, SoftplusIsAccurateInItsTails) {
  const Elements xs{-80, -20, -17, -1e-3, 0, 1, 17, 200};
  const auto ys = call(DType::kF32, xs, [](Value x) {
    return Values{softplus(x), -log_sigmoid(-x), slope(softplus(x), x)};
  });
  for (size_t i = 0; i < xs.size(); ++i) {
    const double exact = std::log1p(std::exp(xs[i]));
    EXPECT_NEAR(ys[0][i] / exact, 1, 1e-6) << xs[i];
    EXPECT_NEAR(ys[1][i] / exact, 1, 1e-6) << xs[i];
    EXPECT_NEAR(ys[2][i] * (1 + std::exp(-xs[i])), 1, 1e-6) << xs[i];
  }
}

TEST_P(Edges, TheLoserOfAnExtremeGetsNoGradient) {
  const auto ys = call(DType::kF32, {-1, 4}, [](Value x) {
    return Values{slope(sqrt(maximum(x, 0)), x), slope(sqrt(maximum(0, x)), x),
                  slope(sqrt(-minimum(-x, 0)), x), slope(sqrt(-minimum(0, -x)), x)};
  });
  for (const Elements& y : ys) EXPECT_THAT(y, ElementsAre(0, 0.25));
}

TEST_P(Edges, NormsAndPowersHaveFiniteGradientsAtZero) {
  const auto ys = call(DType::kF32, {0, 0}, [](Value x) {
    return Values{slope(norm(x, {0}), x), slope(x / maximum(sqrt(sum(x * x)), 0.5), x),
                  slope(pow(x, 1.5), x),  slope(pow(x, 0), x),
                  slope(pow(x, 1), x),    slope(pow(0, x + 1), x)};
  });
  EXPECT_THAT(ys, ElementsAre(Elements{0, 0}, Elements{2, 2}, Elements{0, 0}, Elements{0, 0},
                              Elements{1, 1}, Elements{0, 0}));
}

// A C++ compiler takes x + 1 > x and abs(x) >= 0 for granted.
Values overflows(Value x) {
  return {x + 1,
          x + 1 > x,
          x - 1 < x,
          x * 2,
          abs(x) < 0,
          -x < 0,
          max(minimum(x, -0x1p31), {0}),
          sum(maximum(x, 1))};
}

const Elements kLimits{0x1p31 - 1, -0x1p31};
const std::vector<Elements> kWrapped{
    {-0x1p31, 1 - 0x1p31}, {0, 1}, {1, 0}, {-2, 0}, {0, 1}, {1, 1}, {-0x1p31}, {-0x1p31}};

TEST_P(Edges, IntegersWrap) { EXPECT_EQ(call(DType::kI32, kLimits, overflows), kWrapped); }

TEST(Interpreter, WrapsIntegersToo) {
  const Module model = record({DType::kI32, {2}}, overflows);
  Interpreter interpreter(model);
  interpreter.write("x", kLimits);
  interpreter.run("f");
  for (size_t i = 0; i < kWrapped.size(); ++i)
    EXPECT_EQ(interpreter.read(strf("y{}", i)), kWrapped[i]);
}

TEST_P(Edges, LargeIntegerConstantsAreExact) {
  constexpr int64_t kFactor = 6364136223846793005;
  constexpr int64_t kMost = std::numeric_limits<int64_t>::max();
  const auto ys = call(DType::kI64, {1, 3}, [](Value x) {
    return Values{cast(x * kFactor, DType::kI32), x + kFactor - (kFactor - 1), x + kMost < 0,
                  constant(kMost, x.type()) - (kMost - 5)};
  });
  EXPECT_THAT(ys, ElementsAre(Elements{1284865837, -440369785}, Elements{2, 4}, Elements{1, 1},
                              Elements{5, 5}));
}

TEST(LargeIntegers, SurviveTheTextIrOrAreRefused) {
  const Module model =
      record({DType::kI64, {}}, [](Value x) { return Values{x + ((int64_t{1} << 53) + 1)}; });
  EXPECT_THAT(print(parse(print(model), "text")), HasSubstr("value=9007199254740993 "));
  EXPECT_THAT([] { parse("state @s : i64[] = constant(9007199254740993)", "text"); },
              ThrowsMessage<Error>(HasSubstr("cannot hold 9007199254740993")));
}

TEST_P(Edges, EqualityComparesElements) {
  const auto ys = call(DType::kF32, {3, 0, kNan}, [](Value x) {
    const Value three = constant(3, x.type());
    return Values{three * (x != 0), three * (x == three), select(x != three, three, 0), 0 == x};
  });
  EXPECT_THAT(
      ys, ElementsAre(Elements{3, 0, 3}, Elements{3, 0, 0}, Elements{0, 3, 3}, Elements{0, 1, 0}));
}

TEST_P(Edges, ArgmaxTakesTheFirstNan) {
  const Elements rows{1, kInfinity, kNan,       kNan,       1,          5,
                      5, 2,         -kInfinity, -kInfinity, -kInfinity, -kInfinity};
  EXPECT_THAT(call({DType::kF32, {3, 4}}, rows, [](Value x) { return Values{argmax(x)}; })[0],
              ElementsAre(2, 1, 0));
}

TEST_P(Edges, ALongChainOfFunctionsCompiles) {
  constexpr int kLength = 500;
  double exact = 0.75;
  for (int i = 0; i < kLength; ++i) exact = std::tanh(exact);
  const auto ys = call(DType::kF32, Elements(37, 0.75), [](Value x) {
    for (int i = 0; i < kLength; ++i) x = tanh(x);
    return Values{x};
  });
  EXPECT_THAT(ys[0], ::testing::Each(::testing::DoubleNear(exact, 1e-6)));
}

// The states that it saves have a ninth axis.
TEST_P(Edges, AGradientMayHaveMoreAxesThanAModel) {
  const auto ys = call({DType::kF32, Shape(8, 2)}, Elements(256, 0.5), [](Value x) {
    const Step squared = scan({x}, {}, [](Value h) { return Step{{h * h}}; }, {.steps = 3});
    return Values{slope(squared.carries[0], x)};
  });
  EXPECT_THAT(ys[0], ::testing::Each(8 * std::pow(0.5, 7)));
}

TEST(Limits, ThatOnlyAGradientPassesAreThePlainError) {
  const Module model = record({DType::kF32, {1 << 20}}, [](Value x) {
    const auto step = [](Value h) { return Step{{tanh(h)}}; };
    return Values{slope(scan({x}, {}, step, {.steps = int64_t{1} << 40}).carries[0], x)};
  });
  const CompileOptions options{.target = Target::host_cpu(), .scan = ScanStrategy::kStepwise};
  EXPECT_THAT([&] { compile(parse(print(model), "text"), options); },
              ThrowsMessage<Error>(HasSubstr("too large for any machine")));
}

INSTANTIATE_TEST_SUITE_P(, Edges, ::testing::Values(kCpu, kCuda),
                         [](const auto& test) { return test.param == kCpu ? "cpu" : "cuda"; });

}  // namespace
}  // namespace lmc::testing
