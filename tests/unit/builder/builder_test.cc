#include "compiler/builder/builder.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "compiler/builder/layers.h"
#include "compiler/builder/optimizers.h"
#include "compiler/builder/scan.h"
#include "compiler/formats/text.h"
#include "compiler/passes/pass.h"
#include "support/error.h"
#include "tools/reference/interpreter.h"

namespace lmc::testing {
namespace {

using ::testing::AllOf;
using ::testing::AnyOf;
using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pointwise;
using ::testing::StartsWith;
using ::testing::ThrowsMessage;

using Record = std::function<void(EntryPoint&)>;

Module record_f(const Record& record) {
  Builder model;
  model.entry_point("f", record);
  return model.finish();
}

Value floats(EntryPoint& entry, const char* name, Shape shape) {
  return entry.input(name, {DType::kF32, std::move(shape)});
}

/// A model of one entry point, after its first call.
class Called {
 public:
  Called(const NamedElements& tensors, const Record& record)
      : module_(differentiated(record_f(record))), interpreter_(module_) {
    for (const auto& [name, elements] : tensors) interpreter_.write(name, elements);
    again();
  }

  void again() { interpreter_.run("f"); }
  Elements operator[](const std::string& name) { return interpreter_.read(name); }

 private:
  static Module differentiated(Module module) {
    run_pass("differentiate", module, {});
    return module;
  }

  Module module_;
  Interpreter interpreter_;
};

auto is_near(const Elements& expected) { return Pointwise(DoubleNear(1e-12), expected); }

void expect_refused(const std::string& message, const Record& record) {
  EXPECT_THAT([&] { record_f(record); },
              ThrowsMessage<Error>(AllOf(StartsWith("in @f: "), HasSubstr(message))));
}

TEST(Builder, StateChangesWhenACallEnds) {
  Called f({}, [](EntryPoint& entry) {
    const Value count = entry.state("count", {DType::kI32}, filled_with(5));
    entry.update(count, count + 1);
    entry.output("seen", entry.state("count", {DType::kI32}, filled_with(5)));
  });
  f.again();
  EXPECT_THAT(f["seen"], ElementsAre(6));
  EXPECT_THAT(f["count"], ElementsAre(7));
}

TEST(Builder, AGradientCountsEveryMentionOfAParameter) {
  Called f({}, [](EntryPoint& entry) {
    const auto w = [&] { return entry.parameter("w", {}, filled_with(2)); };
    const auto step = [&](Value h) { return Step{{h * w()}}; };
    const Value cube = scan({constant(1, {})}, {}, step, {.steps = 3}).carries[0];
    ASSERT_EQ(entry.parameters().size(), 1);
    entry.output("slope", gradient(cube + w(), entry.parameters())[0]);
  });
  EXPECT_THAT(f["slope"], ElementsAre(3 * 2 * 2 + 1));
}

TEST(Builder, AFailedEntryPointLeavesNothing) {
  Builder model;
  const Record failing = [](EntryPoint& entry) { transpose(entry.parameter("w", {2}, {})); };
  EXPECT_THROW(model.entry_point("f", failing), Error);
  model.entry_point("f", [](EntryPoint& entry) {
    const Value xs = floats(entry, "xs", {3});
    EXPECT_THROW(scan({}, {xs}, [](Value x) { return Step{{x}}; }), Error);
  });
  EXPECT_EQ(print(model.finish()), "func @f(%xs: f32[3]) {\n  return\n}\n");
}

TEST(Scan, RunsEitherWayAndKeepsEmitsInTimeOrder) {
  Called f({{"xs", {1, 2, 3}}}, [](EntryPoint& entry) {
    const Value xs = floats(entry, "xs", {3});
    const auto digits = [](Value number, Value x, Value same) {
      return Step{.carries = {10 * number + x}, .emits = {number, x * same}};
    };
    const Step forward = scan({zeros({})}, {xs, xs}, digits);
    const Step backward = scan({zeros({})}, {xs, xs}, digits, {.reverse = true});
    entry.output("last", forward.carries[0]);
    entry.output("forward", forward.emits[0]);
    entry.output("backward", backward.emits[0]);
    entry.output("squares", backward.emits[1]);
  });
  EXPECT_THAT(f["last"], ElementsAre(123));
  EXPECT_THAT(f["forward"], ElementsAre(0, 1, 12));
  EXPECT_THAT(f["backward"], ElementsAre(32, 3, 0));
  EXPECT_THAT(f["squares"], ElementsAre(1, 4, 9));
}

TEST(Random, DiffersForEachDrawStepAndCall) {
  Called f({{"random.seed", {7}}}, [](EntryPoint& entry) {
    const auto inner = [&] { return Step{.emits = {entry.random_uniform({2})}}; };
    const auto outer = [&] { return scan({}, {}, inner, {.steps = 4}); };
    entry.output("nested", scan({}, {}, outer, {.steps = 3}).emits[0]);
    entry.output("plain", entry.random_uniform({3, 4, 2}));
  });
  std::set<double> distinct;
  for (int call = 0; call < 2; ++call, f.again()) {
    for (const char* name : {"nested", "plain"}) {
      for (const double number : f[name]) distinct.insert(number);
    }
  }
  EXPECT_EQ(distinct.size(), 2 * 2 * 24);
}

TEST(Random, AMaskInsideAScanIsAnOuterSequence) {
  const Module module = record_f([](EntryPoint& entry) {
    const auto step = [&](Value x) { return Step{.emits = {dropout(entry, x, 0.5)}}; };
    scan({}, {floats(entry, "xs", {5, 2})}, step);
  });
  EXPECT_THAT(print(module), HasSubstr(": bool[5,2]\n  %3 = scan over(%4 = %xs, %5 = %2) {"));
}

// 0.65 rounds down to an f32 that a draw can equal, which would then be below it in f64 alone.
TEST(Random, AMaskHasABoundThatF32Holds) {
  const Module module =
      record_f([](EntryPoint& entry) { entry.output("mask", entry.random_mask({3}, 0.65)); });
  const Value bound = module.function("f").body.yields[0].node()->operand(1);
  EXPECT_EQ(bound.node()->number("value"), std::nextafter(0.65F, 1.0F));
}

TEST(Layers, DropoutKeepsTheMeanAndItsGradientHasTheSameMask) {
  constexpr int kCount = 10'000;
  Called f({{"random.seed", {1}}, {"x", Elements(kCount, 1)}}, [](EntryPoint& entry) {
    const Value x = floats(entry, "x", {kCount});
    const Value y = dropout(entry, x, 0.75);
    entry.output("y", y);
    entry.output("dx", gradient(sum(y), {x})[0]);
  });
  const Elements y = f["y"];
  EXPECT_THAT(y, Each(AnyOf(0, 4)));
  const double deviation = std::sqrt(3.0 / kCount);
  EXPECT_NEAR(std::reduce(y.begin(), y.end()) / kCount, 1, 4 * deviation);
  EXPECT_EQ(f["dx"], y);
}

TEST(Layers, CrossEntropyTakesHugeLogitsAndTies) {
  const double ln2 = std::log(2);
  Called f({{"x", {1000, 1000, -1000, 0, ln2, 0}}, {"ids", {2, 1}}}, [](EntryPoint& entry) {
    const Value x = floats(entry, "x", {2, 3});
    const Value losses = softmax_cross_entropy(x, entry.input("ids", {DType::kI32, {2}}));
    entry.output("losses", losses);
    entry.output("p", softmax(x));
    entry.output("dx", gradient(sum(losses), {x})[0]);
  });
  EXPECT_THAT(f["losses"], is_near({2000 + ln2, ln2}));
  EXPECT_THAT(f["p"], is_near({0.5, 0.5, 0, 0.25, 0.5, 0.25}));
  EXPECT_THAT(f["dx"], is_near({0.5, 0.5, -1, 0.25, -0.5, 0.25}));
}

TEST(Layers, LogSigmoidIsRightAtZeroAndAtBothEnds) {
  Called f({{"x", {-1000, 0, 1000}}}, [](EntryPoint& entry) {
    const Value x = floats(entry, "x", {3});
    entry.output("y", log_sigmoid(x));
    entry.output("dx", gradient(sum(log_sigmoid(x)), {x})[0]);
  });
  EXPECT_THAT(f["y"], is_near({-1000, -std::log(2), 0}));
  EXPECT_THAT(f["dx"], is_near({1, 0.5, 0}));
}

TEST(Layers, LayerNormTakesAConstantRow) {
  Called f({{"x", {1, 7, 3, 3}}, {"gain", {1, 10}}}, [](EntryPoint& entry) {
    const Value x = floats(entry, "x", {2, 2});
    entry.output("y", layer_norm(x, floats(entry, "gain", {2}), /*epsilon=*/16));
  });
  EXPECT_THAT(f["y"], is_near({-0.6, 6, 0, 0}));
}

TEST(Optimizers, ClipOnlyAboveTheLimit) {
  // The gradients are 3 and 4, so their norm is 5.
  for (const auto& [limit, scale] : {std::pair(10.0, 1.0), std::pair(1.0, 0.2)}) {
    Called f({}, [limit = limit](EntryPoint& entry) {
      const Value a = entry.parameter("a", {}, filled_with(1));
      const Value b = entry.parameter("b", {1}, filled_with(1));
      const Values gradients = gradient(3 * a + 4 * sum(b), {a, b});
      sgd(entry, {a, b}, clip_by_global_norm(gradients, limit), 0.5);
    });
    EXPECT_THAT(f["a"], is_near({1 - 0.5 * scale * 3}));
    EXPECT_THAT(f["b"], is_near({1 - 0.5 * scale * 4}));
  }
}

TEST(Mistakes, InShapesNameBothValues) {
  expect_refused("add: cannot broadcast %x (f32[batch,3]) with %bias (f32[4])", [](EntryPoint& e) {
    floats(e, "x", {Dim::symbol("batch"), 3}) + e.parameter("bias", {4}, {});
  });
  expect_refused("linear: tanh of %x (f32[2,3]) does not fit %w (f32[3,5])", [](EntryPoint& e) {
    linear(tanh(floats(e, "x", {2, 3})), e.parameter("w", {3, 5}, {}));
  });
  expect_refused("each row of %logits (f32[2,9]), but got %ids (i32[3])", [](EntryPoint& e) {
    softmax_cross_entropy(floats(e, "logits", {2, 9}), e.input("ids", {DType::kI32, {3}}));
  });
  expect_refused("update: %h (f32[2]) cannot become %x (f32[3])", [](EntryPoint& e) {
    e.update(e.state("h", {DType::kF32, {2}}), floats(e, "x", {3}));
  });
  expect_refused("carry 0 starts as %h (f32[2]), but a step gives %x (f32[3])", [](EntryPoint& e) {
    scan({floats(e, "h", {2})}, {floats(e, "xs", {5, 3})},
         [](Value, Value x) { return Step{{x.named("x")}}; });
  });
}

TEST(Mistakes, WithGlobalsNameThem) {
  expect_refused("@w is a parameter of f32[3] here, but a parameter of f32[2]", [](EntryPoint& e) {
    e.parameter("w", {2}, {});
    e.parameter("w", {3}, {});
  });
  expect_refused("@w has another initial value", [](EntryPoint& e) {
    e.parameter("w", {2}, uniform(0, 1));
    e.parameter("w", {2}, normal(0, 1));
  });
  expect_refused("update: %x is not a parameter or state", [](EntryPoint& e) {
    const Value x = floats(e, "x", {});
    e.update(x, x);
  });
  expect_refused("@h is updated twice", [](EntryPoint& e) {
    const Value h = e.state("h", {});
    e.update(h, h + 1);
    e.update(h, h + 2);
  });
}

TEST(Mistakes, WithScansSayWhatIsWrong) {
  const auto with_body = [](auto body) {
    return [body](EntryPoint& e) {
      scan({e.state("h", {})}, {floats(e, "xs", {5})},
           [&](Value h, Value x) { return body(e, h, x); });
    };
  };
  expect_refused("has 1 carries, but a step gives 2", with_body([](EntryPoint&, Value h, Value x) {
                   return Step{{h, x}};
                 }));
  expect_refused("a step's emit is an empty Value", with_body([](EntryPoint&, Value h, Value) {
                   return Step{{h}, {Value()}};
                 }));
  expect_refused("cannot update @h inside a scan", with_body([](EntryPoint& e, Value h, Value) {
                   e.update(e.state("h", {}), h);
                   return Step{{h}};
                 }));
  expect_refused("the body takes 0 values, but there are 1",
                 [](EntryPoint& e) { scan({}, {floats(e, "xs", {5})}, [] { return Step{}; }); });
  expect_refused("needs a sequence", [](EntryPoint&) { scan({}, {}, [] { return Step{}; }); });
}

TEST(Mistakes, OfScopeAreErrors) {
  expect_refused("is not defined at this point", [](EntryPoint& e) {
    Value escaped;
    scan({}, {floats(e, "xs", {5})}, [&](Value x) { return Step{.emits = {escaped = exp(x)}}; });
    e.output("y", escaped);
  });
  EXPECT_THAT([] { zeros({}); }, ThrowsMessage<Error>(HasSubstr("only inside an entry point")));
}

TEST(Mistakes, WithEmptyValuesAreErrors) {
  const std::vector<std::function<void(Value, Value)>> uses = {
      [](Value none, Value x) { x + none; },
      [](Value none, Value x) { select(x < 0, none, x); },
      [](Value none, Value x) { linear(x, x, none); },
      [](Value none, Value x) { linear(none, x); },
      [](Value none, Value) { sum(none); },
      [](Value none, Value) { cast(none, DType::kF64); },
      [](Value none, Value) { split<2>(none); },
  };
  for (const auto& use : uses) {
    expect_refused("empty", [&](EntryPoint& e) { use(Value(), floats(e, "x", {2, 2})); });
  }
}

}  // namespace
}  // namespace lmc::testing
