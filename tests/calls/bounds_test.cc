// One plan for many shapes.
#include <gmock/gmock.h>

#include <cstdlib>
#include <numeric>
#include <random>

#include "compiler/builder/layers.h"
#include "compiler/builder/scan.h"
#include "compiler/driver/pipeline.h"
#include "compiler/formats/model_file.h"
#include "compiler/ir/bounds.h"
#include "compiler/passes/pass.h"
#include "tests/calls/caller.h"
#include "tests/harness/back_end.h"
#include "tests/harness/random_matrix_scan.h"
#include "tests/harness/random_scan.h"
#include "tools/check/deviation.h"
#include "tools/reference/interpreter.h"

namespace lmc::testing {
namespace {

using enum Precision;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

const Bindings kBounds{{"steps", 4096}, {"batch", 24}};

/// Records a model whose inputs all get gradients.
class Recorder {
 public:
  Recorder(Builder& model, EntryPoint& entry)
      : steps(model.dimension("steps", 3)), batch(model.dimension("batch", 2)), entry(entry) {}

  Value input(Shape shape) {
    const std::string name = strf("x{}", sources_.size());
    return sources_.emplace_back(entry.input(name, {DType::kF32, std::move(shape)}));
  }
  Value weights(Shape shape) {
    const std::string name = strf("w{}", sources_.size());
    return sources_.emplace_back(
        entry.parameter(name, std::move(shape), uniform(-0.2, 0.2)).named(name));
  }

  void finish(const Values& results) {
    Value loss = constant(0, {DType::kF32});
    for (int i = 0; Value result : results) {
      entry.output(strf("result{}", i), result);
      loss = loss + sum(result * entry.input(strf("probe{}", i++), result.type()));
    }
    for (Value each : gradient(loss, sources_)) entry.output(each.name(), each);
  }

  const Dim steps;
  const Dim batch;
  EntryPoint& entry;

 private:
  Values sources_;
};

using Model = Values (*)(Recorder&);

Module record(const std::function<Values(Recorder&)>& model) {
  Builder builder;
  builder.entry_point("run", [&](EntryPoint& entry) {
    Recorder recorder(builder, entry);
    recorder.finish(model(recorder));
  });
  return builder.finish();
}

Step lstm(Recorder& r, Value xs, int64_t hidden, const ScanOptions& options) {
  const Value w = r.weights({4 * hidden, xs.shape().back()});
  const Value u = r.weights({4 * hidden, hidden});
  const Value bias = r.weights({4 * hidden});
  const Values initial{r.input({r.batch, hidden}), zeros({DType::kF32, {r.batch, hidden}})};
  const auto step = [&](Value h, Value c, Value x) {
    const auto [i, f, g, o] = split<4>(linear(x, w) + linear(h, u) + bias);
    c = sigmoid(f) * c + sigmoid(i) * tanh(g);
    h = sigmoid(o) * tanh(c);
    return Step{{h, c}, {h}};
  };
  return scan(initial, {xs}, step, options);
}

// Batch first, in both directions, with lengths, resets and dropout.
Values stacked(Recorder& r) {
  const Value xs = transpose(r.input({r.batch, r.steps, 19}), {1, 0, 2});
  ScanOptions options{.lengths = r.entry.input("lengths", {DType::kI32, {r.batch}}),
                      .resets = r.entry.input("resets", {DType::kBool, {r.steps, r.batch}})};
  const Step both = bidirectional([&](bool reverse) {
    options.reverse = reverse;
    return lstm(r, xs, 18, options);
  });
  const Step top = lstm(r, dropout(r.entry, both.emits[0], 0.25), 36, {});
  return {transpose(top.emits[0], {1, 0, 2}), top.carries[1], both.carries[0]};
}

// In f32 it is too wide for a cluster, so its blocks meet in a mailbox.
Values wide(Recorder& r) {
  const Value w = r.weights({1024, 1024});
  const auto step = [&](Value h, Value x) {
    h = tanh(x + 0.25 * matmul(h, w));
    return Step{{h}, {h}};
  };
  return scan({r.input({r.batch, 1024})}, {r.input({r.steps, r.batch, 1024})}, step).emits;
}

// As pad-products leaves a GPU's matmuls: their margins must be zeros in every call.
Values padded(Recorder& r) {
  const Value w = r.weights({8, 5});
  const auto step = [&](Value h, Value x) {
    const Value wide = pad(h, {r.batch, 8});
    return Step{{tanh(x + matmul(wide, w))}, {wide}};
  };
  const Value xs = matmul(pad(r.input({r.steps, r.batch, 6}), {r.steps, r.batch, 8}), w);
  return {matmul(scan({r.input({r.batch, 5})}, {xs}, step).emits[0], w)};
}

// A matrix of state for each row.
Values attention(Recorder& r) {
  const auto step = [&](Value s, Value k, Value v) {
    s = 0.5 * s + 0.25 * einsum("bi,bj->bij", {k, v});
    return Step{{s}, {einsum("bij,bjk->bik", {s, tanh(s)})}};
  };
  const Values sequences{r.input({r.steps, r.batch, 12}), r.input({r.steps, r.batch, 12})};
  return scan({r.input({r.batch, 12, 12})}, sequences, step).emits;
}

// Bounded axes that are shifted, joined, merged, reduced and looked up.
Values movement(Recorder& r) {
  const Value x = r.input({r.steps, r.batch, 6});
  const Value shifted = concat({r.input({1, r.batch, 6}), slice(x, 0, 0, r.steps - 1)}, 0);
  const Value flat = reshape(transpose(x, {1, 2, 0}), {r.batch, 6 * r.steps});
  const Value ids = r.entry.input("ids", {DType::kI32, {r.steps, r.batch}});
  const Value rows = gather(r.input({r.steps + 1, 6}), ids);
  const Value scores = exp(flat - max(flat, {1}, kKeepAxes));
  return {shifted * x,
          slice(x, 0, r.steps - 1, 1),
          concat({x, tanh(x)}, 1),
          scores / sum(scores, {1}, kKeepAxes),
          mean(x * x, {0, 1}),
          sum(exp(x)),
          reshape(reshape(x, {r.steps * r.batch * 2, 3}) * r.input({3}), {r.batch, r.steps, 6}),
          matmul(flat, transpose(flat)),
          rows + cast(iota({DType::kI32, x.shape()}, 0), DType::kF32) /
                     extent_of(r.steps, DType::kF32)};
}

/// Chains of ops that move elements, with the bounded axes anywhere.
class RandomMoves {
 public:
  RandomMoves(Recorder& recorder, int seed) : r_(recorder), engine_(seed) {}

  Values record() {
    Values results;
    while (results.size() < 4) {
      Value x = r_.input({r_.steps, r_.batch, 2 + 2 * below(2)});
      for (int i = 0; i < 6; ++i) x = move(x);
      results.push_back(x * x);
    }
    return results;
  }

 private:
  Value move(Value x) {
    const int64_t axis = below(x.rank());
    Shape shape = x.shape();
    const Dim extent = shape[axis];
    switch (below(8)) {
      case 0: {
        Axes order(x.rank());
        std::iota(order.begin(), order.end(), 0);
        std::swap(order[axis], order.back());
        return transpose(x, order);
      }
      case 1:
        if (axis == 0) return x;
        shape[axis - 1] = shape[axis - 1] * extent;
        shape.erase(shape.begin() + axis);
        return reshape(x, shape);
      case 2: {
        const Dim factor = std::array{r_.steps, r_.batch, Dim(2)}[below(3)];
        if (!extent.divided_by(factor)) return x;
        shape[axis] = extent.divided_by(factor).value();
        shape.insert(shape.begin() + axis + below(2), factor);
        return reshape(x, shape);
      }
      case 3:
        return concat({slice(x, axis, 1, extent - 1), tanh(slice(x, axis, 0, 1))}, axis);
      case 4:
        return concat({sigmoid(x), slice(x, axis, 0, below(2) == 0 ? extent : 1)}, axis);
      case 5:
        return x + 0.25 * tanh(mean(x, {axis}, kKeepAxes));
      case 6:
        return x * (1 + 0.25 * r_.input({shape.back()}));
      default:
        return x + 0.5 * slice(x, axis, extent - 1, 1);
    }
  }

  int64_t below(int64_t limit) { return static_cast<int64_t>(engine_() % limit); }

  Recorder& r_;
  std::mt19937 engine_;
};

CompileOptions bounded(CompileOptions options, Bindings bounds = kBounds) {
  options.bounds = std::move(bounds);
  return options;
}

class Bounds : public ::testing::TestWithParam<BackEnd> {
 protected:
  void SetUp() override {
    if (const auto obstacle = GetParam().obstacle()) GTEST_SKIP() << *obstacle;
  }

  static void expect_right(const std::function<Values(Recorder&)>& model,
                           const std::vector<std::pair<int, int>>& shapes) {
    Module module = record(model);
    const Samples samples(module);
    const Stateless callee(module, bounded(GetParam().options()), later_of(module));
    for (const auto& [steps, batch] : shapes) {
      SCOPED_TRACE(strf("{} steps of {} rows", steps, batch));
      module.dimensions = {{"steps", steps}, {"batch", batch}};
      expect_like_interpreter(callee, samples.draw(steps + 1), GetParam().tolerance());
    }
  }
};

TEST_P(Bounds, StackedLayers) {
  expect_right(stacked, {{1, 3}, {2, 24}, {7, 1}, {9, 13}, {40, 2}});
}
TEST_P(Bounds, Padding) { expect_right(padded, {{1, 1}, {3, 24}, {6, 5}}); }
TEST_P(Bounds, MatrixState) { expect_right(attention, {{1, 1}, {3, 24}, {6, 5}}); }
TEST_P(Bounds, Movement) { expect_right(movement, {{1, 2}, {2, 24}, {3, 1}, {5, 3}, {300, 5}}); }

TEST_P(Bounds, RandomMoves) {
  if (GetParam().precision == kBF16) GTEST_SKIP() << "they have no matmul";
  for (int seed = 0; seed < 4; ++seed) {
    SCOPED_TRACE(seed);
    expect_right([seed](Recorder& r) { return RandomMoves(r, seed).record(); },
                 {{1, 1}, {1, 3}, {2, 24}, {5, 1}, {7, 4}});
  }
}

TEST_P(Bounds, WideLayer) {
  if (GetParam().device == kCpu) GTEST_SKIP() << "only a GPU has mailboxes";
  expect_right(wide, {{2, 17}, {35, 1}});
}

INSTANTIATE_TEST_SUITE_P(, Bounds,
                         ::testing::Values(BackEnd{kCpu, kF64}, BackEnd{kCuda, kF32},
                                           BackEnd{kCuda, kBF16},
                                           BackEnd{kCuda, kBF16, ScanStrategy::kStepwise}),
                         [](const auto& info) { return info.param.name(); });

// A span has 8 steps, so calls have none that is whole, only whole ones, and both kinds.
TEST(BoundsOfLocalScans, TakeAnyNumberOfSteps) {
  for (int seed = 3; seed < (std::getenv("LMC_TEST_LARGE") ? 30 : 5); ++seed) {
    Module module = record_random_matrix_scan(seed);
    const Samples samples(module);
    const BackEnd local{kCpu, kF64, {ScanChoice::kLocal}};
    const Stateless callee(module, bounded(local.options(), {{"steps", 128}, {"batch", 8}}),
                           later_of(module));
    EXPECT_THAT(callee.explanation, HasSubstr("each span of 8 steps"));
    for (const auto& [steps, batch] : {std::pair(1, 2), {5, 3}, {8, 1}, {9, 2}, {24, 2}, {27, 1}}) {
      SCOPED_TRACE(strf("seed {}, {} steps of {} rows", seed, steps, batch));
      module.dimensions = {{"steps", steps}, {"batch", batch}};
      expect_like_interpreter(callee, samples.draw(steps + 1), local.tolerance());
    }
  }
}

TEST(BoundsOfChunks, TakeAnyNumberOfSteps) {
  Module module = record([](Recorder& r) {
    const auto step = [&](Value s, Value k, Value v) {
      s = 0.9 * s + 0.1 * einsum("bi,bj->bij", {k, v - einsum("bi,bij->bj", {k, s})});
      return Step{{s}, {einsum("bi,bij->bj", {tanh(k), s})}};
    };
    const Values sequences{r.input({r.steps, r.batch, 6}), r.input({r.steps, r.batch, 5})};
    return scan({r.input({r.batch, 6, 5})}, sequences, step).emits;
  });
  const Samples samples(module);
  const BackEnd chunked{kCpu, kF64, {"chunked"}};
  const Stateless callee(module, bounded(chunked.options()), later_of(module));
  for (const auto& [steps, batch] : {std::pair(1, 2), {32, 1}, {45, 3}}) {
    module.dimensions = {{"steps", steps}, {"batch", batch}};
    expect_like_interpreter(callee, samples.draw(steps + 1), chunked.tolerance());
  }
}

TEST(BoundsOnSm90, KeepScansPersistent) {
  for (const auto& [model, team] : {std::pair<Model, const char*>(stacked, "BoundedTeam<Team<"),
                                    {wide, "BoundedTeam<Team<Link::kGrid"},
                                    {movement, "i64 d0, i64 d1"}}) {
    Module module = record(model);
    const Samples samples(module);
    const CompileOptions options{.target = Target::cuda(90),
                                 .precision = model == wide ? kF32 : kBF16,
                                 .is_stateless = true,
                                 .later = later_of(module)};
    const auto compilation = compile_with_nvrtc(std::move(module), bounded(options));
    if (!compilation) GTEST_SKIP() << "NVRTC is not installed";
    EXPECT_THAT(compilation->sources.front().text, HasSubstr(team));
    EXPECT_THAT(compilation->explanation, ::testing::Not(HasSubstr("stepwise")));
  }
}

NamedElements interpret(const Module& module, const NamedElements& inputs) {
  Interpreter interpreter(module);
  for (const auto& [name, elements] : inputs) interpreter.write(name, elements);
  interpreter.run("run");
  NamedElements outputs;
  for (const std::string& name : module.functions.front().output_names)
    outputs[name] = interpreter.read(name);
  return outputs;
}

/// The passes that only a GPU runs, checked without one.
void expect_same_meaning_on_sm_90(Module module, ScanStrategy strategy, int64_t batch_bound) {
  const Samples samples(module);
  Module lowered = read_model(write_model(module), "the model");
  const CompileOptions options{.target = Target::cuda(90),
                               .precision = kBF16,
                               .scan = strategy,
                               .is_stateless = true,
                               .later = later_of(module),
                               .bounds = {{"steps", 4096}, {"batch", batch_bound}}};
  lower(lowered, options);
  run_pass("differentiate", module, {});
  for (const auto& [steps, batch] : {std::pair(1, 2), {3, 3}}) {
    module.dimensions = lowered.dimensions = {{"steps", steps}, {"batch", batch}};
    const NamedElements inputs = samples.draw(steps + 1);
    const NamedElements expected = interpret(module, inputs);
    for (const auto& [name, elements] : interpret(lowered, inputs))
      EXPECT_LE(Deviation::measure(elements, expected.at(name)).relative(), 1e-6) << name;
  }
}

TEST(BoundsOnSm90, KeepTheMeaningOfEachModel) {
  for (const Model model : {stacked, padded, attention, movement}) {
    expect_same_meaning_on_sm_90(record(model), ScanStrategy::kAuto, 64);
    expect_same_meaning_on_sm_90(record(model), ScanStrategy::kStepwise, 1024);
  }
}

TEST(BoundsOnSm90, KeepTheMeaningOfRandomScans) {
  for (int seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    expect_same_meaning_on_sm_90(
        record_random_scan(seed, Kinks::kAvoided, /*has_dimensions=*/true),
        seed % 2 == 0 ? ScanStrategy::kPersistent : ScanStrategy::kStepwise, 37);
  }
}

CompileOptions on_cpu(Bindings bounds = kBounds) {
  return bounded(BackEnd{kCpu, kF32}.options(), std::move(bounds));
}

Values recurrence(Recorder& r) { return lstm(r, r.input({r.steps, r.batch, 8}), 8, {}).emits; }

TEST(BoundedMemory, FollowsTheCall) {
  Module module = record(recurrence);
  const Samples samples(module);
  const Stateless loose(module, on_cpu({{"steps", 1 << 16}, {"batch", 64}}), later_of(module));
  for (const auto& [steps, batch] : {std::pair(120, 16), {30, 64}}) {
    module.dimensions = {{"steps", steps}, {"batch", batch}};
    const Stateless exact(module, on_cpu({}), later_of(module));
    const lmc_call_sizes wanted = Caller(exact, samples.draw(1)).sizes;
    const lmc_call_sizes sizes = Caller(loose, samples.draw(1)).sizes;
    EXPECT_EQ(sizes.saved_bytes, wanted.saved_bytes);
    EXPECT_LE(sizes.forward_workspace_bytes, wanted.forward_workspace_bytes * 11 / 10);
    EXPECT_LE(sizes.backward_workspace_bytes, wanted.backward_workspace_bytes * 11 / 10);
  }
}

TEST(BoundedCalls, TakeAnyNumberOfShapesAndNoOthers) {
  Module module = record([](Recorder& r) {
    return Values{matmul(r.input({r.steps, r.batch, 3}), r.input({3, 2}))};
  });
  const Samples samples(module);
  const Stateless callee(module, on_cpu(), later_of(module));
  for (int call = 0; call < 310; ++call) {
    module.dimensions = {{"steps", 1 + call % 300 / 20}, {"batch", 1 + call % 20}};
    expect_like_interpreter(callee, samples.draw(1), 1e-5);
  }
  const auto refuses = [&](const Extents& dimensions, const char* reason) {
    lmc_call_sizes sizes{};
    EXPECT_THAT(
        [&] {
          check(lmc_function_sizes(callee.function.get(), dimensions.data(), dimensions.size(),
                                   &sizes));
        },
        ThrowsMessage<Error>(HasSubstr(reason)));
  };
  refuses({25, 1}, "batch is 25, outside 1 to its bound of 24");
  refuses({1, 0}, "steps is 0");
  refuses({1}, "its bounded dimensions are [batch,steps]");
}

TEST(BoundedShapes, AreRefusedUnlessRightInEveryCall) {
  const auto refuses = [](const char* reason, Model model) {
    Module module = record(model);
    const Samples samples(module);
    EXPECT_THAT([&] { Stateless(module, on_cpu(), later_of(module)); },
                ThrowsMessage<NeedsFixedShape>(HasSubstr(reason)));
  };
  refuses("may not fit", [](Recorder& r) { return Values{slice(r.input({r.steps}), 0, 1, 2)}; });
  refuses("may have a negative extent",
          [](Recorder& r) { return Values{slice(r.input({r.steps}), 0, 0, r.steps - 2)}; });
  refuses("empty in some calls", [](Recorder& r) {
    return Values{max(slice(r.input({r.steps}), 0, 1, r.steps - 1), {0})};
  });
  refuses("empty in some calls",
          [](Recorder& r) { return Values{slice(r.input({r.steps}), 0, 1, r.steps - 1)}; });
}

TEST(BoundedExtents, DivideAndCompare) {
  const auto bounds = std::make_shared<const Bindings>(kBounds);
  const Dim t = Dim::symbol("steps", bounds);
  const Dim b = Dim::symbol("batch", bounds);
  EXPECT_EQ(((t + 1) * b * 6).divided_by(2 * t + 2), 3 * b);
  EXPECT_EQ((t * b + 1).divided_by(b), std::nullopt);
  EXPECT_EQ((t * b).divided_by(b).value().bound(), 4096);
  EXPECT_TRUE(is_surely_at_most(b, t * b));
  EXPECT_TRUE(is_surely_at_most(t, 4096));
  EXPECT_FALSE(is_surely_at_most(t, 4095));
  EXPECT_FALSE(is_surely_at_most(b, t));
  EXPECT_EQ(known_factor(12 * t * b - 8 * b), 4);
  EXPECT_THROW(t.extent(), NeedsFixedShape);
}

}  // namespace
}  // namespace lmc::testing
