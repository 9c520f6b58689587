#include "compiler/builder/convolution.h"
#include "compiler/builder/scan.h"
#include "compiler/ops/windows.h"
#include "tests/ops/cases/case.h"

namespace lmc::testing {

// clang-format off
Group convolution_cases() {
  return {"convolutions", {
    {"convolution_as_matmul", [](Inputs& in) -> Values {
      const Value x = in.floats({2, 3, 6, 9}), w = in.floats({5, 3, 2, 3}, 0.5);
      return {convolution(x, w, in.floats({5}), {.stride = {1, 2}, .padding = {1, 0, 2, 1}, .dilation = {2, 1}})};
    }},
    {"convolution_at_few_positions", [](Inputs& in) -> Values {
      return {convolution(in.floats({1, 3, 8}), in.floats({6, 3, 3}), {.stride = {2}, .padding = {1}})};
    }},
    {"pointwise_and_grouped_convolutions", [](Inputs& in) -> Values {
      const Value x = in.floats({2, 8, 11});
      return {convolution(x, in.floats({4, 8, 1})), convolution(x, in.floats({10, 4, 2}, 0.5), {.groups = 2})};
    }},
    {"depthwise_convolutions", [](Inputs& in) -> Values {
      const Value x = tanh(in.floats({2, 3, 4, 8}));
      return {convolution(x, in.floats({3, 1, 3, 3}), {.padding = {1}, .groups = 3}),
              convolution(x, in.floats({6, 1, 1, 2}), {.stride = {2, 4}, .groups = 3})};
    }},
    {"long_padded_rows", [](Inputs& in) -> Values {
      return {convolution(exp(in.floats({1, 3, 5, 77})), in.floats({3, 1, 2, 4}), {.padding = {1, 2, 0, 1}, .groups = 3})};
    }},
    {"transposed_convolutions", [](Inputs& in) -> Values {
      const Value x = in.floats({2, 4, 3, 4});
      return {transposed_convolution(x, in.floats({4, 3, 2, 3}, 0.5), {.stride = {1, 2}, .padding = {0, 1}, .output_padding = {0, 1}}),
              transposed_convolution(x, in.floats({4, 1, 2, 1}), {.stride = {2, 3}, .dilation = {2}, .groups = 4, .output_padding = {1, 2}})};
    }},
    {"strides_over_a_symbolic_axis", [](Inputs& in) -> Values {
      const Value x = in.floats({1, 2, 3 * Dim::symbol(kSymbol) + 1}), w = in.floats({4, 2, 3});
      const Value y = convolution(x, w, {.stride = {2}, .padding = {1}});
      return {average_pool(y, {2}, {.ceil_mode = true}), transposed_convolution(y, w, {.stride = {2}})};
    }},
    {"pools", [](Inputs& in) -> Values {
      const Value x = in.floats({2, 5, 7});
      const PoolOptions options{.stride = {2}, .padding = {1, 0}, .ceil_mode = true, .count_include_pad = false};
      return {max_pool(x, {3, 2}, options), max_pool_indices(x, {3, 2}, options), average_pool(x, {3, 2}, options),
              max_pool(in.integers({2, 7}, 50) - 60, {2}, {.stride = {1}, .padding = {1}, .dilation = {2}})};
    }},
    {"windows_and_their_transpose", [](Inputs& in) -> Values {
      const Value x = in.floats({3, 9, 2});
      return {sliding_windows(x, 1, 3, 2, 2), overlap_add(x, {{9, 3, 2, 1}}, {19})};
    }},
    {"scan_with_convolutions", [](Inputs& in) -> Values {
      const Value w = in.floats({4, 2, 3}, 0.4), r = in.floats({4, 4, 3}, 0.3);
      const auto step = [&](Value h, Value x) {
        const Value next = tanh(convolution(x, w, {.padding = {1}}) + convolution(h, r, {.padding = {2, 0}}));
        return Step{.carries = {next}, .emits = {max_pool(next, {2})}};
      };
      return scan({in.floats({2, 4, 9})}, {in.floats({3, 2, 2, 9})}, step).emits;
    }},
  }};
}
// clang-format on

}  // namespace lmc::testing
