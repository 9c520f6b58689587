// What the compiler makes for a CPU: its arithmetic, its reductions, its fused and int8 products.
#include <gmock/gmock.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "compiler/builder/builder.h"
#include "compiler/driver/compile.h"
#include "compiler/driver/pipeline.h"
#include "compiler/kernel/program.h"
#include "compiler/passes/pass.h"
#include "compiler/scan/strategy.h"
#include "models/stock.h"
#include "support/error.h"
#include "support/processor.h"
#include "tools/check/comparison.h"
#include "tools/check/compiled_module.h"
#include "tools/reference/interpreter.h"

namespace lmc {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

CompileOptions on_cpu(Precision precision = Precision::kF32) {
  return {Target::host_cpu(), precision};
}

Elements noise(int64_t count, int seed = 1) {
  std::minstd_rand generator(seed);
  Elements numbers(count);
  for (double& x : numbers) x = std::uniform_real_distribution<float>(-1, 1)(generator);
  return numbers;
}

// The errors that docs/cpu.md states.

double most_ulps(const OpDef& op) {
  const std::map<std::string_view, double> kBounds{{"exp", 1.5}, {"tanh", 1.5}, {"log1p", 4},
                                                   {"erf", 1.5}, {"sin", 1},    {"cos", 1},
                                                   {"floor", 0}, {"round", 0}};
  return kBounds.contains(op.name) ? kBounds.at(op.name) : 3;
}

/// Of each function of one float, an output under its name.
Module every_function(int64_t count) {
  Builder model;
  model.entry_point("f", [&](EntryPoint& entry) {
    const Value x = entry.input("x", {DType::kF32, {count}});
    for (const OpDef* op : all_ops()) {
      if (!op->function.is_defined() || op->arity() != 1) continue;
      entry.output(std::string(op->name), elementwise(*op, x));
    }
  });
  return model.finish();
}

/// Normal floats of every size, and more of them where the functions bend.
Elements arguments() {
  Elements all{0.0, -0.0, kInfinity, -kInfinity, std::nan(""), 88.72f, 88.73f, -86.9f};
  // Halves, and the floats that come nearest to a multiple of pi / 2.
  all.insert(all.end(),
             {0.5, -0.5, 1.5, 2.5, 0x1p23 - 0.5, 0x1.921fb6p0, 0x1.921fb6p1, 0x1.2d97c8p2,
              0x1.f9cbe2p7, 0x1.47d0fep34, 0x1.f37c8ap95, 0x1.f37c8ap96, 0x1.fffffep127});
  for (uint32_t bits = 0x00800000; bits < 0x7F800000;) {
    const auto x = std::bit_cast<float>(bits);
    all.insert(all.end(), {x, -x});
    bits += x > 0.01 && x < 100 ? 1009 : 200003;
  }
  return all;
}

bool is_close(double actual, double exact, double most_ulps) {
  constexpr double kMayFlush = 1.7e-38;
  if (std::isnan(exact)) return std::isnan(actual);
  if (std::abs(exact) > std::numeric_limits<float>::max())
    return actual == std::copysign(kInfinity, exact);
  if (actual == 0 && std::abs(exact) < kMayFlush)
    return std::signbit(actual) == std::signbit(exact);
  return exact != 0 &&
         std::abs(actual - exact) <= most_ulps * std::ldexp(1, std::ilogb(exact) - 23);
}

class Architecture : public ::testing::TestWithParam<std::string_view> {
 protected:
  Target target() const { return Target::parse(strf("cpu:{}", GetParam())); }
};

TEST_P(Architecture, KeepsTheStatedErrors) {
  if (!processor_supports(GetParam())) GTEST_SKIP() << "this processor lacks " << GetParam();
  const Elements xs = arguments();
  const Module model = every_function(std::ssize(xs));
  Interpreter interpreter(model);
  interpreter.write("x", xs);
  interpreter.run("f");
  CompiledModule compiled(every_function(std::ssize(xs)), {target()});
  compiled.write("x", xs);
  compiled.run("f");
  for (const std::string& name : model.function("f").output_names) {
    const Elements ys = compiled.read(name);
    const Elements exact = interpreter.read(name);
    const double bound = most_ulps(*find_op(name));
    for (size_t i = 0; i < xs.size(); ++i) {
      if (is_close(ys[i], exact[i], bound)) continue;
      FAIL() << strf("{}({}) gives {}, not {}", name, xs[i], ys[i], exact[i]);
    }
  }
}

/// Wide enough for its gates to be segments of an epilogue.
Module language_model(const std::string& cell, const std::vector<std::string>& entries) {
  Module model = record_stock_model(
      "ptb-small",
      {{"cell", cell}, {"hidden", "37"}, {"layers", "1"}, {"batch", "3"}, {"steps", "3"}});
  model.dimensions.at("vocab") = 70;
  model.functions.remove_if(
      [&](const Function& function) { return std::ranges::count(entries, function.name) == 0; });
  return model;
}

void expect_match(Module model, CompiledModule& compiled, Precision precision) {
  run_pass("bind-dimensions", model, {});
  run_pass("differentiate", model, {});
  Interpreter interpreter(model);
  const std::vector<Finding> findings =
      compare_executors(model, compiled, interpreter, {precision, tolerance_of(precision)});
  ASSERT_FALSE(findings.empty());
  for (const Finding& finding : findings) EXPECT_FALSE(finding.differs()) << finding.explain();
}

TEST_P(Architecture, CompilesInt8AnywhereAndRunsOnlyWhereItCan) {
  const auto record = [] { return language_model("lstm", {"validate", "predict"}); };
  const CompileOptions options{target(), Precision::kInt8};
  if (GetParam() == "x86-64") {
    EXPECT_THAT([&] { compile(record(), options); },
                ThrowsMessage<Error>(HasSubstr("needs a CPU with AVX2")));
    return;
  }
  const Compilation compilation = compile(record(), options);
  EXPECT_THAT(compilation.explanation, HasSubstr(strf("plan for cpu {} in int8", GetParam())));
  EXPECT_THAT(compilation.explanation, HasSubstr("(1 x 37 x 70 in int8)"));
  const auto load = [&] { return CompiledModule(load_plan(compilation.plan, "the plan")); };
  if (processor_supports(GetParam())) {
    CompiledModule compiled = load();
    expect_match(record(), compiled, Precision::kInt8);
  } else {
    EXPECT_THAT(load, ThrowsMessage<Error>(HasSubstr(strf("compiled for {}, which", GetParam()))));
  }
}

INSTANTIATE_TEST_SUITE_P(, Architecture, ::testing::ValuesIn(kCpuArchitectures),
                         [](const auto& info) {
                           return replace_all(replace_all(std::string(info.param), "-", "_"), "+",
                                              "_");
                         });

TEST(Targets, NeedVnniOnlyForInt8) {
  const Target target = Target::parse("cpu:x86-64-v4+vnni");
  EXPECT_EQ(target.architecture_for(Precision::kF32), "x86-64-v4");
  EXPECT_THAT([] { Target::parse("cpu:arm"); }, ThrowsMessage<Error>(HasSubstr("x86-64-v3+vnni")));
  EXPECT_THAT(
      [] {
        compile({}, {Target::cuda(90), Precision::kInt8});
      },
      ThrowsMessage<Error>(HasSubstr("use --target cpu")));
}

TEST(Epilogues, TakeAWholeCellButNoReduction) {
  for (const std::string cell : {"lstm", "gru", "layer-norm-lstm"}) {
    const auto record = [&] { return language_model(cell, {"train_step"}); };
    const Compilation compilation = compile(record(), on_cpu());
    const auto is_fused = ContainsRegex("\n       0 matmul %rnn.weight_hh[^\n]*, then fused");
    if (cell == "layer-norm-lstm") {
      EXPECT_THAT(compilation.explanation, Not(is_fused));
    } else {
      EXPECT_THAT(compilation.explanation, is_fused);
    }
    CompiledModule compiled(load_plan(compilation.plan, "the plan"));
    expect_match(record(), compiled, Precision::kF32);
  }
}

/// @apply gives x w, and @negate changes the sign of w.
Module linear_model() {
  Builder model;
  const auto weight = [](EntryPoint& entry) {
    return entry.parameter("w", {8, 8}, filled_with(1));
  };
  model.entry_point("apply", [&](EntryPoint& entry) {
    const Value x = entry.state("x", {DType::kF32, {2, 8}}, filled_with(1));
    entry.output("y", matmul(x, weight(entry)));
  });
  model.entry_point("negate", [&](EntryPoint& entry) {
    const Value w = weight(entry);
    entry.update(w, -w);
  });
  return model.finish();
}

TEST(PackedWeights, FollowEveryChangeOfAParameter) {
  for (const Precision precision : {Precision::kF32, Precision::kInt8}) {
    if (precision == Precision::kInt8 && !Target::host_cpu().has_int8_products()) continue;
    CompiledModule compiled(linear_model(), on_cpu(precision));
    const auto apply = [&] {
      compiled.run("apply");
      return compiled.read("y").back();
    };
    EXPECT_FLOAT_EQ(apply(), 8);
    compiled.write("w", Elements(64, 3));
    EXPECT_FLOAT_EQ(apply(), 24);
    if (precision == Precision::kInt8) continue;
    compiled.run("negate");
    EXPECT_FLOAT_EQ(apply(), -24);
  }
}

// Rows that start inside a block of the generator, drawn in a strip and in a row's lanes.
TEST(RandomNumbers, AreThoseOfTheInterpreter) {
  const auto record = [] {
    Builder model;
    model.entry_point("f", [](EntryPoint& entry) {
      entry.output("all", entry.random_uniform({5, 61}));
      entry.output("largest", max(entry.random_uniform({7, 45}), {1}));
    });
    return model.finish();
  };
  const Module module = record();
  Interpreter interpreter(module);
  CompiledModule compiled(record(), on_cpu());
  for (Executor* executor : std::vector<Executor*>{&interpreter, &compiled}) {
    executor->write("random.seed", {11});
    executor->run("f");
  }
  for (const char* name : {"all", "largest"})
    EXPECT_EQ(compiled.read(name), interpreter.read(name));
}

struct MapReduce {
  Extents shape;
  Axes axes;
};

// Streams that do not divide the rows, ragged lanes, and parts with and without a rest.
const MapReduce kMapReduces[]{
    {{67, 45}, {1}},    {{67, 300}, {0}},         {{1009, 131}, {0}},         {{131101}, {0}},
    {{2, 131101}, {1}}, {{3, 67, 5, 19}, {1, 3}}, {{401, 2, 3, 130}, {0, 2}},
};

Module map_reduces() {
  Builder model;
  for (size_t i = 0; i < std::size(kMapReduces); ++i) {
    model.entry_point(strf("f{}", i), [&](EntryPoint& entry) {
      const auto& [shape, axes] = kMapReduces[i];
      const Value a = entry.input(strf("a{}", i), {DType::kF32, to_shape(shape)});
      const Value y = entry.input(strf("y{}", i), {DType::kF32, {shape.back()}});
      const Value terms = abs(a * y - 0.25);
      entry.output(strf("r{}", i), i % 3 == 1 ? max(terms, axes) : sum(terms, axes));
    });
  }
  return model.finish();
}

TEST(MapReduce, StoresNoTermsAndGivesTheSameBitsOnAnyThreads) {
  const Module module = map_reduces();
  const Compilation compilation = compile(map_reduces(), on_cpu());
  EXPECT_THAT(compilation.explanation, ContainsRegex("scratch ([0-9]+ B|[0-9.]{3,4} KB)"));
  const auto results = [](Executor&& executor) {
    std::vector<Elements> all;
    for (size_t i = 0; i < std::size(kMapReduces); ++i) {
      const Type type{DType::kF32, to_shape(kMapReduces[i].shape)};
      executor.write(strf("a{}", i), noise(type.elements().extent()));
      executor.write(strf("y{}", i), noise(kMapReduces[i].shape.back(), 2));
      executor.run(strf("f{}", i));
      all.push_back(executor.read(strf("r{}", i)));
    }
    return all;
  };
  const auto on_threads = [&](int threads) {
    return results(CompiledModule(load_plan(compilation.plan, "the plan"), threads));
  };
  const std::vector<Elements> alone = on_threads(1);
  const std::vector<Elements> exact = results(Interpreter(module));
  for (size_t i = 0; i < exact.size(); ++i) {
    EXPECT_LT(Deviation::measure(alone[i], exact[i]).relative(), 1e-5) << i;
  }
  for (const int threads : {2, 7}) EXPECT_TRUE(on_threads(threads) == alone) << threads;
}

// One chain of f32 additions would stop at 2^24.
TEST(MapReduce, CountsPastWhereOneChainStops) {
  constexpr int64_t kRows = 40'000'003;
  Builder model;
  model.entry_point("f", [&](EntryPoint& entry) {
    entry.output("sums", sum(broadcast(entry.input("x", {DType::kF32, {2}}), {kRows, 2}), {0}));
  });
  CompiledModule compiled(model.finish(), on_cpu());
  compiled.write("x", {1, -2});
  compiled.run("f");
  const Elements sums = compiled.read("sums");
  EXPECT_NEAR(sums[0] / kRows, 1, 1e-4);
  EXPECT_NEAR(sums[1] / kRows, -2, 2e-4);
}

// Each has 2^26 terms for a result, along axes that are short, far apart or as many as can be.
TEST(MapReduce, CountsThatFarOverAnyAxes) {
  const std::pair<Extents, Axes> reductions[] = {
      {{256, 1, 512, 512, 1}, {0, 2, 3, 4}},
      {{1, 2, 2, 1 << 25}, {0, 1, 3}},
      {{128, 2, 64, 1, 128, 1, 64, 2}, {0, 2, 4, 6}},
      {{64, 2, 128, 2, 64, 2, 128, 2}, {0, 2, 4, 6}},
      {{1 << 26, 2, 1, 1, 1, 1, 1, 1}, {0}},
  };
  Builder model;
  model.entry_point("f", [&](EntryPoint& entry) {
    const Value x = entry.input("x", {DType::kF32, {}});
    for (int i = 0; const auto& [extents, axes] : reductions) {
      entry.output(strf("sums{}", i++), sum(broadcast(x, to_shape(extents)), axes));
    }
  });
  CompiledModule compiled(model.finish(), on_cpu());
  compiled.write("x", {0.1});
  compiled.run("f");
  for (size_t i = 0; i < std::size(reductions); ++i) {
    for (const double total : compiled.read(strf("sums{}", i))) {
      EXPECT_NEAR(total / (1 << 26), 0.1, 3e-5) << i;
    }
  }
}

// One kernel for all of it would take the compiler's stack.
TEST(MapReduce, IsCutWhereAChainGrowsLong) {
  Builder model;
  model.entry_point("f", [&](EntryPoint& entry) {
    const Value x = entry.input("x", {DType::kF32, {64}});
    Value y = x;
    for (int i = 0; i < 10'000; ++i) y = y * x + x;
    entry.output("total", sum(y, {0}));
  });
  Module module = model.finish();
  run_pipeline(module, on_cpu());
  EXPECT_GT(Program::of(module, lower_scan).entries[0].commands.size(), 1);
}

}  // namespace
}  // namespace lmc
