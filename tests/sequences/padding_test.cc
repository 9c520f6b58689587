// Bodies that are not finite in the padding, against each row run alone through a plain scan.
#include <gmock/gmock.h>

#include <cmath>
#include <ostream>

#include "compiler/builder/layers.h"
#include "compiler/builder/scan.h"
#include "compiler/passes/pass.h"
#include "support/error.h"
#include "tests/harness/back_end.h"
#include "tools/check/compiled_module.h"
#include "tools/reference/interpreter.h"
#include "tools/reference/samples.h"

namespace lmc::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;

// As wide as the batch, so that a shape cannot tell which axis has the rows.
constexpr int64_t kWidth = 4;
constexpr int64_t kSteps = 3;
constexpr std::array<int64_t, kWidth> kLengths{2, 0, 3, 1};

/// Takes h and x [rows, kWidth], and a square weight. Their live elements are between 0 and 1.
using Cell = Value (*)(Value h, Value x, Value w);

Value log_odds(Value p) { return log(p / (1 - p)); }
Value first_row(Value w) { return reshape(slice(w, 0, 0, 1), {kWidth}); }

struct Body {
  const char* name;
  Cell cell;
};

void PrintTo(const Body& body, std::ostream* out) { *out << body.name; }

// A padded step sees ones for x, and an empty row sees them for h too.
const Body kBodies[] = {
    {"product", [](Value h, Value x, Value w) { return sigmoid(linear(log_odds(x), w) + h); }},
    {"gain", [](Value h, Value x, Value w) { return sigmoid(first_row(w) / (1 - x) + h); }},
    {"bias", [](Value h, Value x, Value w) { return sigmoid((h + first_row(w)) / (1 - x)); }},
    {"state", [](Value h, Value x, Value w) { return sigmoid(linear(log_odds(h) + x, w)); }},
    {"root", [](Value h, Value x, Value w) { return sigmoid(sqrt(matmul(h, w) * (1 - x))); }},
    {"index",
     [](Value h, Value x, Value w) {
       const Value ids = cast(kWidth * min(x, {1}), DType::kI32);
       return h * gather(w, ids);
     }},
    {"transposed",
     [](Value h, Value x, Value w) {
       return transpose(sigmoid(matmul(w, transpose(log_odds(x) + h))));
     }},
    {"heads",
     [](Value h, Value x, Value w) {
       const Value heads = reshape(log_odds(x) + h, {2 * h.shape()[0], 2});
       return sigmoid(reshape(matmul(heads, slice(slice(w, 0, 0, 2), 1, 0, 2)), h.shape()));
     }},
    {"attention",
     [](Value h, Value x, Value w) {
       const Value scores = reshape(w, {kWidth, 1, kWidth}) * (log_odds(x) + h);
       return sigmoid(mean(scores, {0}));
     }},
    {"inner_loop",
     [](Value h, Value x, Value w) {
       const auto refine = [&](Value z, Value row) {
         return Step{{tanh(z * log_odds(x) + row * h)}};
       };
       return sigmoid(scan({broadcast(first_row(w), h.shape())}, {w}, refine).carries[0]);
     }},
};

Step run(Cell cell, Value h, Value x, Value w, const ScanOptions& options) {
  const auto step = [&](Value state, Value input) {
    state = cell(state, input, w);
    return Step{{state}, {state}};
  };
  return scan({h}, {x}, step, options);
}

Value total(const Step& step) { return sum(step.carries[0]) + sum(step.emits[0] * step.emits[0]); }

Value total_of_solo_rows(Cell cell, Value h, Value x, Value w, bool reverse) {
  Value all = zeros({DType::kF32, {}});
  for (int64_t row = 0; const int64_t length : kLengths) {
    const Value first = slice(h, 0, row, 1);
    const Value own = slice(slice(x, 1, row++, 1), 0, 0, length);
    all = all + (length > 0 ? total(run(cell, first, own, w, {.reverse = reverse})) : sum(first));
  }
  return all;
}

Module record(Cell cell, bool is_ragged) {
  Builder model;
  model.entry_point("f", [&](EntryPoint& entry) {
    const Value h = entry.input("h", {DType::kF32, {kWidth, kWidth}});
    const Value x = entry.input("x", {DType::kF32, {kSteps, kWidth, kWidth}});
    const Value w = entry.input("w", {DType::kF32, {kWidth, kWidth}});
    const Value lengths = entry.input("lengths", {DType::kI32, {kWidth}});
    const auto one_way = [&](bool reverse) {
      return is_ragged ? total(run(cell, h, x, w, {.reverse = reverse, .lengths = lengths}))
                       : total_of_solo_rows(cell, h, x, w, reverse);
    };
    const Value loss = one_way(false) + one_way(true);
    entry.output("loss", loss);
    for (Value each : gradient(loss, {h, x, w})) entry.output(each.name(), each);
  });
  return model.finish();
}

void write_samples(Executor& executor) {
  for (const char* name : {"h", "w"}) {
    executor.write(name, sample_floats(name, kWidth * kWidth, 0.1, 0.9));
  }
}

NamedElements call(Executor& executor) {
  Elements x = sample_floats("x", kSteps * kWidth * kWidth, 0.1, 0.9);
  for (int64_t i = 0; i < std::ssize(x); ++i) {
    if (i / kWidth / kWidth >= kLengths[i / kWidth % kWidth]) x[i] = i % 2 ? NAN : INFINITY;
  }
  executor.write("x", x);
  executor.write("lengths", {kLengths.begin(), kLengths.end()});
  write_samples(executor);
  executor.run("f");
  NamedElements results;
  for (const char* name : {"loss", "h.grad", "x.grad", "w.grad"})
    results[name] = executor.read(name);
  return results;
}

NamedElements interpret(Module module) {
  run_pass("differentiate", module, {});
  Interpreter interpreter(module);
  return call(interpreter);
}

void expect_solo_results(Cell cell, const NamedElements& actual, double tolerance) {
  for (const auto& [name, expected] : interpret(record(cell, /*is_ragged=*/false))) {
    EXPECT_LE(worst_error(actual.at(name), expected, 1), tolerance) << name;
  }
}

using Padding = ::testing::TestWithParam<Body>;

TEST_P(Padding, ReachesNoResultOrGradient) {
  expect_solo_results(GetParam().cell, interpret(record(GetParam().cell, true)), 1e-12);
}

TEST_P(Padding, ReachesNoneOnAGpu) {
  const BackEnd back_end{kCuda, Precision::kF32};
  if (const auto obstacle = back_end.obstacle()) GTEST_SKIP() << *obstacle;
  CompiledModule compiled(record(GetParam().cell, true), back_end.options());
  expect_solo_results(GetParam().cell, call(compiled), back_end.tolerance());
}

INSTANTIATE_TEST_SUITE_P(, Padding, ::testing::ValuesIn(kBodies),
                         ::testing::PrintToStringParamName());

Value normalised(Value h, Value x, Value w) {
  return sigmoid(linear(log_odds(x), w) + layer_norm(linear(h, w), first_row(w)));
}

TEST(GuardedStep, SurvivesThePasses) {
  const BackEnd back_end{kCpu, Precision::kF32};
  CompiledModule compiled(record(normalised, true), back_end.options());
  expect_solo_results(normalised, call(compiled), back_end.tolerance());
}

TEST(GuardedStep, StaysPersistentOnAnH100) {
  const auto compilation = compile_for_sm_90(record(normalised, true), Precision::kBF16);
  if (!compilation) GTEST_SKIP() << "NVRTC is not installed";
  EXPECT_THAT(compilation->explanation, HasSubstr("@f: persistent"));
  EXPECT_THAT(compilation->explanation, Not(HasSubstr("@f: stepwise")));
}

TEST(GuardedStep, MayEndInACarryThatOneMoreStepWouldOverflow) {
  Builder model;
  model.entry_point("f", [&](EntryPoint& entry) {
    const Value x = entry.input("x", {DType::kF32, {2, 1, 1}});
    const Value w = entry.input("w", {DType::kF32, {1}});
    const auto step = [&](Value h, Value input) { return Step{{h * 1e10 * w + input * w}}; };
    const Value lengths = constant(1, {DType::kI32, {1}});
    const Value last =
        scan({zeros({DType::kF32, {1, 1}})}, {x}, step, {.lengths = lengths}).carries[0];
    entry.output("gradient", gradient(sum(last), {w})[0]);
  });
  Module module = model.finish();
  run_pass("differentiate", module, {});
  Interpreter interpreter(module);
  interpreter.write("x", {1e300, 0});
  interpreter.write("w", {1});
  interpreter.run("f");
  EXPECT_EQ(interpreter.read("gradient"), Elements{1e300});
}

Value centred(Value h, Value x, Value w) { return tanh(linear(x - mean(x, {0}), w) + h); }

TEST(RowsThatMix, AreRefused) {
  const Cell swapped = [](Value h, Value x, Value) { return transpose(h + x); };
  for (const Cell cell : {centred, swapped}) {
    EXPECT_THAT([&] { record(cell, true); },
                ThrowsMessage<Error>(HasSubstr("may mix one row's padding into another row")));
  }
}

TEST(RowsThatMix, MayShareOneLength) {
  Builder model;
  model.entry_point("f", [&](EntryPoint& entry) {
    const Value h = entry.input("h", {DType::kF32, {kWidth, kWidth}});
    const Value w = entry.input("w", h.type());
    const auto gradient_over = [&](int64_t steps, Value lengths) {
      const Cell cell = [](Value state, Value p, Value r) {
        return centred(state, log_odds(p), r);
      };
      const Value x = broadcast(h, {steps, kWidth, kWidth});
      return gradient(total(run(cell, h, x, w, {.lengths = lengths})), {w})[0];
    };
    entry.output("exact", gradient_over(2, {}));
    entry.output("padded", gradient_over(3, broadcast(constant(2, {DType::kI32}), {kWidth})));
  });
  Module module = model.finish();
  run_pass("differentiate", module, {});
  Interpreter interpreter(module);
  write_samples(interpreter);
  interpreter.run("f");
  EXPECT_LE(worst_error(interpreter.read("padded"), interpreter.read("exact"), 1), 1e-12);
}

}  // namespace
}  // namespace lmc::testing
