// The chunked form of linear recurrences, against their steps in the interpreter.
#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>
#include <functional>
#include <ranges>

#include "compiler/builder/layers.h"
#include "compiler/builder/scan.h"
#include "compiler/driver/pipeline.h"
#include "compiler/formats/text.h"
#include "compiler/ops/checks.h"
#include "compiler/passes/pass.h"
#include "tests/harness/back_end.h"
#include "tests/harness/emulated_gpu.h"
#include "tests/numerics/comparison.h"
#include "tools/check/deviation.h"

namespace lmc::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr ScanStrategy kChunked{"chunked"};
constexpr int64_t kBatch = 2, kHeads = 3, kKeys = 4, kValues = 5;

/// One step's inputs, each [batch, heads, width] and between -1 and 1, but the keys, which all
/// heads share and which have length 1.
struct Inputs {
  Value q, k, v, g, beta;
  Value fixed;  ///< [heads, 17], the same at every step
};

using Cell = std::function<Step(const Values& carries, const Inputs& x)>;

Value column(Value x) { return reshape(x, joined(x.shape(), {1})); }
Value row(Value x) { return reshape(x, {x.shape()[0], x.shape()[1], 1, x.shape()[2]}); }
Value read(Value s, Value key) { return einsum("bhk,bhkv->bhv", {key, s}); }
Value outer(Value key, Value value) { return einsum("bhk,bhv->bhkv", {key, value}); }

struct Model {
  Cell cell;
  int64_t steps = 11;
  std::vector<Shape> carries = {{kKeys, kValues}};
  bool reverse = false;
  bool has_lengths = false;
  bool watches_emits = false;
  double reset_rate = 0;
  double key_spread = 1;
  bool fills_tiles = false;  ///< with 16 keys and 32 values

  int64_t widened(const Dim& extent) const {
    return !fills_tiles || extent == 1 ? extent.extent() : extent == kKeys ? 16 : 32;
  }

  Module record() const {
    Builder model;
    model.entry_point("run", [&](EntryPoint& entry) { record_in(entry); });
    return model.finish();
  }

  void record_in(EntryPoint& entry) const {
    Values sources;
    const auto input = [&](Shape shape, size_t leading) {
      for (Dim& extent : shape | std::views::drop(leading)) extent = widened(extent);
      return sources.emplace_back(entry.input(strf("x{}", sources.size()), {DType::kF32, shape}));
    };
    Values first;
    for (const Shape& shape : carries) first.push_back(input(joined({kBatch, kHeads}, shape), 2));
    const Value keys = 1 - key_spread + key_spread * input({steps, kBatch, 1, kKeys}, 3);
    Values sequences{keys / norm(keys, {3}, kKeepAxes)};
    for (const int64_t width : {kKeys, kValues, kKeys, int64_t{1}})
      sequences.push_back(input({steps, kBatch, kHeads, width}, 3));
    const Value fixed = input({kHeads, 17}, 2);
    ScanOptions options{.reverse = reverse};
    if (has_lengths)
      options.lengths = constant_array(Extents{steps - 4, 0}, {DType::kI32, {kBatch}});
    if (reset_rate > 0) {
      options.resets = entry.input("chance", {DType::kF32, {steps, kBatch}}) < 2 * reset_rate - 1;
      for (const Value carry : first) options.reset_to.push_back(zeros(carry.type()));
    }
    const ScanBody body = [&](const Values& all) {
      const auto x = all.end() - 5;
      return cell({all.begin(), x}, {x[1], broadcast(x[0], x[1].shape()), x[2], x[3], x[4], fixed});
    };
    const Step results = scan(first, sequences, body, options);
    if (watches_emits) std::ranges::copy(results.emits, std::back_inserter(sources));
    Values all = results.carries;
    std::ranges::copy(results.emits, std::back_inserter(all));
    output_with_gradients(entry, all, sources);
  }
};

Module in_chunks(const Model& model) {
  Module module = model.record();
  run_pass("chunk-linear-scans", module, {.scan = kChunked});
  return module;
}

Step delta_rule(Value s, const Inputs& x, Value decay) {
  s = column(decay) * s;
  s = s + outer(x.k, sigmoid(4 * x.beta) * (x.v - read(s, x.k)));
  return {{s}, {read(s, x.q)}};
}

Step gated_delta(const Values& c, const Inputs& x) { return delta_rule(c[0], x, sigmoid(x.g + 2)); }

Step rwkv7(const Values& c, const Inputs& x) {
  const Value s = column(exp(-0.6 * sigmoid(x.g))) * c[0] -
                  outer(x.k * sigmoid(x.q), read(c[0], x.k)) + outer(x.g, x.v);
  return {{s}, {read(s, x.q)}};
}

struct Case {
  std::string name;
  Model model;
  std::string found;
};

void PrintTo(const Case& each, std::ostream* out) { *out << each.name; }

std::vector<Case> all_cases() {
  const Cell scalar_decay = [](const Values& c, const Inputs& x) {
    const Value s = sigmoid(column(x.beta)) * c[0] + column(x.k) * row(x.v);
    return Step{{s}, {sum(s * column(x.q), {2})}};
  };
  const Cell values_first = [](const Values& c, const Inputs& x) {
    const Value s = c[0] / (2 + row(x.g)) + matmul(column(x.v), row(x.k));
    return Step{{s}, {matmul(s, column(x.q))}};
  };
  const Cell several_reads = [](const Values& c, const Inputs& x) {
    const Value s = 0.9 * c[0] - outer(x.k, x.v);
    const Value y = tanh(read(c[0], x.q)) * read(s, x.g) + x.v;
    return Step{{s, 0.5 * c[1] + y}, {y, mean(s, {2})}};
  };
  const Cell mlstm = [](const Values& c, const Inputs& x) {
    const Value m = maximum(log_sigmoid(x.beta) + c[2], 3 * x.beta);
    const Value keep = exp(log_sigmoid(x.beta) + c[2] - m);
    const Value k = exp(3 * x.beta - m) * x.k;
    const Value s = column(keep) * c[0] + outer(k, x.v);
    const Value n = keep * c[1] + k;
    return Step{{s, n, m}, {read(s, x.q) / (1 + abs(sum(n * x.q, {2}, kKeepAxes)))}};
  };
  // Both norms are of zeros in the padding.
  const Cell normalised = [](const Values& c, const Inputs& x) {
    const Value s = delta_rule(c[0], x, sigmoid(x.g)).carries[0];
    const Value y = read(s, x.g);
    const Value q = x.q / norm(x.q, {2}, kKeepAxes);
    return Step{{s}, {y / norm(y, {2}, kKeepAxes), tanh(sum(s * column(q), {2}))}};
  };
  const Cell emitting_twice = [](const Values& c, const Inputs& x) {
    Step step = gated_delta(c, x);
    step.emits.insert(step.emits.end(), {tanh(step.emits[0]), x.v});
    return step;
  };
  const Cell unread = [](const Values& c, const Inputs& x) { return Step{{column(x.g) * c[0]}}; };
  const Shape matrix{kKeys, kValues};
  return {
      {"scalar_decay", {scalar_decay}, "a scalar, gains 1 outer product (0 of a read"},
      {"values_first", {values_first, 7, {{kValues, kKeys}}}, "a vector, gains 1 outer product"},
      {"delta_rule", {gated_delta, 70}, "a vector, gains 1 outer product (1 of a read"},
      {"low_rank", {rwkv7, 33}, "gains 2 outer products (1 of a read"},
      {"several_reads", {several_reads, 9, {matrix, {kValues}}}, "has 3 reads"},
      {"helper_carries", {mlstm, 9, {matrix, {kKeys}, {1}}}, "has 1 read"},
      {"unread", {unread, 5}, "gains 0 outer products (0 of a read of itself), and has 0 reads"},
      {"reversed", {.cell = rwkv7, .steps = 37, .reverse = true}, "chunks of 32"},
      {"lengths", {.cell = gated_delta, .has_lengths = true}, "chunks of 16"},
      {"not_finite_in_the_padding", {.cell = normalised, .has_lengths = true}, "has 2 reads"},
      {"gradients_of_emits", {.cell = emitting_twice, .watches_emits = true}, "has 1 read"},
      {"resets", {.cell = gated_delta, .reset_rate = 0.3}, "chunks of 16"},
      {"all_options",
       {.cell = rwkv7, .reverse = true, .has_lengths = true, .reset_rate = 0.3},
       "chunks"},
      {"a_reset_at_every_step", {.cell = gated_delta, .reset_rate = 1}, "chunks of 16"},
  };
}

using Spelling = ::testing::TestWithParam<Case>;

TEST_P(Spelling, HasTheMeaningOfItsSteps) {
  const Model& model = GetParam().model;
  EXPECT_THAT(print(in_chunks(model)), HasSubstr(GetParam().found));
  expect_close(interpret(in_chunks(model)), interpret(model.record()), 1e-12);
}

INSTANTIATE_TEST_SUITE_P(, Spelling, ::testing::ValuesIn(all_cases()),
                         ::testing::PrintToStringParamName());

// Decays of 0, 1 and e^-20, one for each key or else one for each head.
Value extreme_decay(Value x) {
  return select(x < -0.8, 0, exp(select(x < -0.6, -20, select(x < 0.5, 0, x - 1))));
}

/// Those whose decay the kernel takes, and its pitfalls.
std::vector<Case> kernel_cases() {
  std::vector<Case> cases = all_cases();
  std::erase_if(
      cases, [](const Case& each) { return each.name == "values_first" || each.name == "unread"; });
  const auto with_decay = [](auto decay_of) -> Cell {
    return [=](const Values& c, const Inputs& x) { return delta_rule(c[0], x, decay_of(x)); };
  };
  cases.push_back(
      {"extreme_vectors", {with_decay([](const Inputs& x) { return extreme_decay(x.g); }), 70}});
  cases.push_back(
      {"extreme_scalars", {with_decay([](const Inputs& x) { return extreme_decay(x.beta); }), 70}});
  const Cell forgets_at_once = [](const Values& c, const Inputs& x) {
    return Step{{column(exp(-exp(x.g + 2.5))) * c[0] + outer(x.k, x.v)}, {read(c[0], x.q)}};
  };
  cases.push_back({"strong_decays", {forgets_at_once, 16}});
  const Cell scaled_vectors = [](const Values& c, const Inputs& x) {
    const Value before = read(c[0], -x.q * x.beta);
    const Value s = column(exp(-exp(x.beta))) * c[0] - outer(0.3 * x.beta * x.k, x.v - before);
    return Step{{s}, {before, read(s, x.beta * x.g)}};
  };
  cases.push_back({"scaled_vectors", {scaled_vectors, 40}});
  for (const int64_t width : {1, 16}) {
    const Cell learned_by_heads = [=](const Values& c, const Inputs& x) {
      const Value s = column(sigmoid(slice(x.fixed, 1, 1, width))) * c[0] + outer(x.k, x.v);
      return Step{{s}, {read(s, x.q * slice(x.fixed, 1, 0, 1))}};
    };
    cases.push_back({strf("fixed_decays_of_width_{}", width), {learned_by_heads, 64}});
  }
  // Only `Pitfalls` has these two together, in f32. Rounding such keys to bf16 moves even the exact
  // state by 7% over that many steps.
  const Cell no_decay = with_decay([](const Inputs& x) { return exp(0 * x.beta); });
  cases.push_back({"nearly_equal_keys", {.cell = no_decay, .steps = 100, .key_spread = 0.01}});
  cases.push_back({"many_steps", {no_decay, std::getenv("LMC_TEST_LARGE") ? 65'536 : 300}});
  for (Case& each : cases) each.model.fills_tiles = true;
  return cases;
}

using Kernel = ::testing::TestWithParam<Case>;

TEST_P(Kernel, HasTheMeaningOfItsStepsOnAGpu) {
  const BackEnd gpu{kCuda, Precision::kBF16, kChunked};
  if (const auto obstacle = gpu.obstacle()) GTEST_SKIP() << *obstacle;
  const Model& model = GetParam().model;
  Compilation compilation = compile(model.record(), gpu.options());
  EXPECT_THAT(compilation.explanation, HasSubstr("on tensor cores"));
  expect_close(results_of(model.record(), CompiledModule(load_plan(compilation.plan, "the plan"))),
               interpret(model.record()), gpu.tolerance());
}

TEST_P(Kernel, HasTheMeaningOfItsStepsWhenEmulated) {
  const Model& model = GetParam().model;
  const bool is_sampled = GetParam().name == "all_options" || GetParam().name == "strong_decays" ||
                          GetParam().name == "extreme_scalars" ||
                          GetParam().name == "fixed_decays_of_width_1";
  if (!is_sampled && (!std::getenv("LMC_TEST_LARGE") || model.steps > 100))
    GTEST_SKIP() << "it is slow, so CI runs only some";
  const auto compilation = compile_for_sm_90(model.record(), Precision::kBF16, kChunked);
  if (!compilation) GTEST_SKIP() << "NVRTC is not installed";
  EXPECT_THAT(compilation->explanation, HasSubstr("on tensor cores"));
  const CompileOptions options{.target = Target::cuda(90),
                               .precision = Precision::kBF16,
                               .scan = kChunked,
                               .takes_strided_views = false};
  expect_close(results_of(model.record(), EmulatedGpu(model.record(), options)),
               interpret(model.record()), tolerance_of(Precision::kBF16));
}

INSTANTIATE_TEST_SUITE_P(, Kernel, ::testing::ValuesIn(kernel_cases()),
                         ::testing::PrintToStringParamName());

TEST(Chunks, GiveTheSameBitsInStretches) {
  if (!compile_for_sm_90(Model{gated_delta}.record(), Precision::kF32))
    GTEST_SKIP() << "NVRTC is not installed";
  const Model model{.cell = rwkv7, .steps = 130, .reverse = true, .fills_tiles = true};
  const auto results_on = [&](int multiprocessors) {
    CompileOptions options{.target = Target::cuda(90),
                           .precision = Precision::kBF16,
                           .scan = kChunked,
                           .takes_strided_views = false};
    options.target.multiprocessors = multiprocessors;
    const auto sources = compile(model.record(), options).sources;
    const auto catches_up = [](const GeneratedSource& source) {
      return source.text.find("carry0 =") != std::string::npos;
    };
    EXPECT_EQ(std::ranges::any_of(sources, catches_up), multiprocessors > kBatch * kHeads);
    return results_of(model.record(), EmulatedGpu(model.record(), options));
  };
  EXPECT_EQ(results_on(kBatch * kHeads), results_on(3 * kBatch * kHeads));
}

// A learned rate's gradient is a carry that reads the saved states, so a block that catches up on
// it reads those of other blocks.
TEST(Chunks, LeaveNoHeirToStatesThatStretchesShare) {
  const auto heir_for = [](bool learns_rate) -> std::optional<std::string> {
    std::set<std::string> later{"dy"};
    Builder model;
    model.entry_point("run", [&](EntryPoint& entry) {
      const Type type{DType::kBF16, {1024, kBatch, kHeads, 64}};
      const Values xs{entry.input("q", type), entry.input("k", type), entry.input("v", type),
                      entry.input("dt", {DType::kF32, {1024, kBatch, kHeads, 1}})};
      const Value rate = entry.input("rate", {DType::kF32, {kHeads, 1}});
      const auto step = [&](Value s, Value q, Value k, Value v, Value dt) {
        s = column(exp(-exp(dt) * exp(rate))) * s + outer(widened(k), widened(v));
        return Step{{s}, {read(s, widened(q))}};
      };
      const Value y = scan({zeros({DType::kF32, {kBatch, kHeads, 64, 64}})}, xs, step).emits[0];
      entry.output("y", y);
      Values sources = xs;
      if (learns_rate) sources.push_back(rate);
      for (const Value each : gradient(sum(y * entry.input("dy", y.type())), sources))
        entry.output(*later.insert(strf("d{}", later.size())).first, each);
    });
    const auto compilation = compile_with_nvrtc(model.finish(), {.target = Target::cuda(90),
                                                                 .precision = Precision::kBF16,
                                                                 .is_stateless = true,
                                                                 .later = later});
    return compilation ? std::optional(compilation->heir) : std::nullopt;
  };
  const std::optional<std::string> heir = heir_for(false);
  if (!heir) GTEST_SKIP() << "NVRTC is not installed";
  EXPECT_NE(heir, "");
  EXPECT_EQ(heir_for(true), "");
}

TEST(Chunks, NameWhatIsInTheWay) {
  const Cell unchanged = [](const Values& c, const Inputs&) { return Step{c}; };
  EXPECT_THAT(
      [&] {
        in_chunks({unchanged, 5, {{0, kValues}}});
      },
      ThrowsMessage<Error>(HasSubstr("is no matrix")));
  const Cell beside = [](const Values& c, const Inputs&) { return Step{{tanh(c[0]), 0.5 * c[1]}}; };
  EXPECT_THAT(
      [&] {
        in_chunks({beside, 5, {{kKeys, kValues}, {kKeys}}});
      },
      ThrowsMessage<Error>(HasSubstr("tanh")));

  const auto expect_refusal = [](const Cell& cell, const std::string& reason) {
    EXPECT_THAT([&] { in_chunks({cell}); }, ThrowsMessage<Error>(HasSubstr(reason)));
  };
  expect_refusal([](const Values& c, const Inputs&) { return Step{{tanh(c[0]).named("bent")}}; },
                 "tanh %bent is no decay, outer product or read of");
  expect_refusal(
      [](const Values& c, const Inputs& x) {
        return Step{{(column(x.k) * c[0] * row(x.v)).named("both")}};
      },
      "multiply %both is no decay, outer product or read of");
  expect_refusal(
      [](const Values& c, const Inputs&) {
        return Step{{c[0]}, {exp(c[0]).named("all")}};
      },
      "exp %all needs all of");
  expect_refusal([](const Values& c, const Inputs&) { return Step{{stop_gradient(c[0])}}; },
                 "is no decay");
}

class Pitfalls : public ::testing::TestWithParam<BackEnd> {
 protected:
  void SetUp() override {
    if (const auto obstacle = GetParam().obstacle()) GTEST_SKIP() << *obstacle;
  }

  static void expect_right(const Model& model) {
    const Module module = model.record();
    expect_close(results_of(module, CompiledModule(model.record(), GetParam().options())),
                 interpret(model.record()), GetParam().tolerance());
  }
};

// Each key has another kind: 0, 1, e^-20, and negative.
TEST_P(Pitfalls, OfDecays) {
  expect_right({[](const Values& c, const Inputs& x) {
                  const Value kinds = constant_array(
                      std::vector<double>{0, 1, std::exp(-20.0), -0.9}, {DType::kF32, {kKeys}});
                  return delta_rule(c[0], x, select(x.g < 0.5, broadcast(kinds, x.g.shape()), x.g));
                },
                100});
}

TEST_P(Pitfalls, OfNearlyEqualKeysOverManySteps) {
  const Cell no_decay = [](const Values& c, const Inputs& x) {
    return delta_rule(c[0], x, 1 - 0 * x.g);
  };
  expect_right({.cell = no_decay,
                .steps = std::getenv("LMC_TEST_LARGE") ? 65'536 : 300,
                .key_spread = 0.01});
}

INSTANTIATE_TEST_SUITE_P(, Pitfalls,
                         ::testing::Values(BackEnd{kCpu, Precision::kF32, kChunked},
                                           BackEnd{kCuda, Precision::kF32, kChunked}),
                         [](const auto& info) { return info.param.name(); });

}  // namespace
}  // namespace lmc::testing
