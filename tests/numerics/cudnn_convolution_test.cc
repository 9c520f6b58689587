// Convolutions that a GPU gives to cuDNN, with their channels last, against the interpreter.
#include <gmock/gmock.h>

#include "compiler/backends/cuda/convolve_with_cudnn.h"
#include "compiler/builder/convolution.h"
#include "compiler/builder/layers.h"
#include "compiler/builder/scan.h"
#include "tests/harness/back_end.h"
#include "tests/harness/emulated_gpu.h"
#include "tests/numerics/comparison.h"
#include "tools/check/deviation.h"

namespace lmc::testing {
namespace {

using Input = std::function<Value(const Shape&)>;

struct Case {
  std::string name;
  std::function<Values(const Input&)> results;
  bool has_cudnn = true;

  Module record() const {
    Builder model;
    model.entry_point("run", [&](EntryPoint& entry) {
      Values sources;
      const Values ys = results([&](const Shape& shape) {
        return sources.emplace_back(entry.input(strf("x{}", sources.size()), {DType::kF32, shape}));
      });
      output_with_gradients(entry, ys, sources);
    });
    return model.finish();
  }
};

void PrintTo(const Case& each, std::ostream* out) { *out << each.name; }

Value recurrent_layer(const Input& input, Value xs, Values& finals, bool reverse) {
  const Value weight = input({16, 16, 3, 3}) / 8, bias = input({16});
  const auto step = [&](Value h, Value c, Value x) {
    const Values gates =
        split(convolution(concat({x, h}, 1), weight, bias, {.padding = {1}}), 2, 1);
    c = sigmoid(gates[0]) * c + tanh(gates[1]);
    h = tanh(c - mean(c, {1}, kKeepAxes));
    return Step{{h, c}, {h}};
  };
  const Step all =
      scan({input({2, 8, 4, 5}), input({2, 8, 4, 5})}, {xs}, step, {.reverse = reverse});
  std::ranges::copy(all.carries, std::back_inserter(finals));
  return all.emits[0];
}

std::vector<Case> all_cases() {
  const auto single = [](Shape x, Shape weight, ConvolutionOptions options,
                         bool is_transposed = false) {
    return [=](const Input& input) -> Values {
      const Value images = input(x);
      return {is_transposed ? transposed_convolution(images, input(weight), options)
                            : convolution(images, input(weight), options)};
    };
  };
  const auto two_layers = [](const Input& input) {
    Values results;
    const Value hs = recurrent_layer(input, input({3, 2, 8, 4, 5}), results, false);
    results.push_back(recurrent_layer(input, hs, results, true));
    return results;
  };
  const auto own_gradient = [](const Input& input) -> Values {
    const Value x = input({2, 8, 9});
    const Value y = convolution(x, input({8, 8, 3}));
    const Value bent =
        custom_gradient(tanh(y), {y}, [](Value, Value dy) { return Values{2 * dy}; });
    return {convolution(bent + stop_gradient(y), input({8, 8, 2}))};
  };
  const auto of_a_final = [](const Input& input) -> Values {
    Values finals;
    recurrent_layer(input, input({2, 2, 8, 4, 5}), finals, false);
    const Value y = convolution(finals[0], stop_gradient(input({8, 8, 3, 3})));
    return {stop_gradient(gradient(sum(y), {finals[0]})[0]) * finals[1]};
  };
  return {
      {"strided", single({3, 8, 9, 8}, {16, 8, 3, 2}, {.stride = {2, 3}, .padding = {1, 0}})},
      {"dilated", single({2, 16, 23}, {8, 16, 3}, {.padding = {2}, .dilation = {4}})},
      {"grouped", single({2, 16, 5, 5}, {32, 8, 3, 3}, {.groups = 2})},
      {"transposed", single({2, 16, 3, 4}, {16, 8, 3, 3},
                            {.stride = {2}, .padding = {1}, .output_padding = {1, 0}}, true)},
      {"causal", single({2, 8, 12}, {8, 8, 3}, {.padding = {2, 0}}), false},
      {"two_recurrent_layers", two_layers},
      {"own_gradient", own_gradient},
      {"gradient_of_a_final_carry", of_a_final},
  };
}

class CudnnConvolution : public ::testing::TestWithParam<Case> {
 protected:
  static CompileOptions taking_all(CompileOptions options) {
    options.ranks[kCudnnKnob] = 30;
    return options;
  }

  static void expect_right(Executor&& executor, Precision precision) {
    expect_close(results_of(GetParam().record(), std::move(executor)),
                 interpret(GetParam().record()), tolerance_of(precision));
  }
};

TEST_P(CudnnConvolution, IsRightWhenEmulated) {
  for (const Precision precision : {Precision::kF32, Precision::kBF16}) {
    const CompileOptions options = taking_all(
        {.target = Target::cuda(90), .precision = precision, .takes_strided_views = false});
    const auto compilation = compile_with_nvrtc(GetParam().record(), options);
    if (!compilation) GTEST_SKIP() << "NVRTC is not installed";
    load_plan(compilation->plan, "the plan");
    EXPECT_EQ(compilation->explanation.find("cuDNN") != std::string::npos, GetParam().has_cudnn);
    expect_right(EmulatedGpu(GetParam().record(), options), precision);
  }
}

TEST_P(CudnnConvolution, IsRightOnAGpu) {
  for (const Precision precision :
       {Precision::kF32, Precision::kTF32, Precision::kBF16, Precision::kF16}) {
    const BackEnd gpu{kCuda, precision};
    if (const auto obstacle = gpu.obstacle()) GTEST_SKIP() << *obstacle;
    SCOPED_TRACE(gpu.name());
    expect_right(CompiledModule(GetParam().record(), taking_all(gpu.options())), precision);
  }
}

INSTANTIATE_TEST_SUITE_P(, CudnnConvolution, ::testing::ValuesIn(all_cases()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace lmc::testing
