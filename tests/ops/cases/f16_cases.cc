// Cases in f16: each kind of kernel, and products.
#include "compiler/builder/layers.h"
#include "compiler/builder/scan.h"
#include "tests/ops/cases/case.h"
#include "tools/reference/samples.h"

namespace lmc::testing {
namespace {

constexpr DType kF16 = DType::kF16;

/// An input that lies in memory as f16.
Value halves(Inputs& in, const Shape& shape, double low = -1, double high = 1) {
  const Type type{kF16, shape};
  return in.given(type, sample_floats(to_string(type), type.elements().extent(), low, high));
}

Group in_f16(Group group) {
  for (Case& test_case : group.cases) test_case.uses_f16 = true;
  return group;
}

}  // namespace

// clang-format off

Group f16_cases() {
  return in_f16({"f16", {
    {"f16_arithmetic", [](Inputs& in) -> Values {
      const Value x = halves(in, {3, 37}), y = halves(in, {37}, 0.5, 2);
      return {x * y - 0.3, -x / y, abs(x - 2), maximum(x, y - 4), select(y > 0, x, 1)};
    }},
    {"f16_functions", [](Inputs& in) -> Values {
      const Value x = halves(in, {5, 8}, 0.5, 2);
      return {exp(x), log(x), rsqrt(x), tanh(x), sigmoid(x), sin(x), pow(x, x)};
    }},
    {"f16_casts", [](Inputs& in) -> Values {
      const Value x = in.given({kF16, {6}}, {-2.5, -0.75, 0, 0.5, 1.5, 96});
      return {cast(x, DType::kI32), cast(x, DType::kBool), cast(x, DType::kF64), round(x), sign(x),
              cast(cast(x, DType::kBF16), kF16), cast(in.integers({7}, 2000), kF16),
              cast(in.floats({19}), kF16)};
    }, /*is_smooth=*/false},
    {"f16_sources", [](Inputs& in) -> Values {
      const Value x = halves(in, {2, 3});
      return {x * constant_array({0.1, -3, 1e-3}, {kF16, {3}}), x + iota(x.type(), 1)};
    }},
    {"f16_movement", [](Inputs& in) -> Values {
      const Value x = halves(in, {5, 7});
      return {transpose(x), concat({x, slice(x, 1, 2, 3)}), pad(x, {6, 9}),
              gather(x, in.integers({4}, 5))};
    }},
    {"f16_reductions", [](Inputs& in) -> Values {
      const Value x = halves(in, {3000, 2}, 0.5, 2);
      return {sum(x, {0}), mean(x, {0, 1}), sum(x, {1})};
    }},
    {"f16_extremes", [](Inputs& in) -> Values {
      const Value x = in.given({kF16, {2, 3}}, {1, -2, 0.5, 3, 3, -7});
      return {max(x, {1}), min(x, {0})};
    }, /*is_smooth=*/false},
    {"f16_layers", [](Inputs& in) -> Values {
      const Value x = halves(in, {3, 20});
      return {log_softmax(x, -1), layer_norm(x, halves(in, {20})), cumsum(x, 1)};
    }},
    {"f16_products", [](Inputs& in) -> Values {
      const Value x = halves(in, {24, 64}), odd = halves(in, {5, 37});
      return {matmul(x, halves(in, {64, 32})), linear(odd, halves(in, {19, 37}), halves(in, {19})),
              matmul(halves(in, {37}), transpose(odd))};
    }},
    {"f16_batched_products", [](Inputs& in) -> Values {
      const Value a = halves(in, {3, 24, 40}), thin = halves(in, {3, 1, 24});
      return {matmul(a, halves(in, {3, 40, 32})), matmul(thin, a)};
    }},
    {"f16_recurrence", [](Inputs& in) -> Values {
      const Value r = halves(in, {10, 10}, -0.3, 0.3), h0 = halves(in, {3, 10});
      return scan({h0}, {halves(in, {4, 3, 10})}, [&](Value h, Value x) {
        h = tanh(cast(linear(h, r), kF16) + x);
        return Step{.carries = {h}, .emits = {h}};
      }).emits;
    }},
  }});
}

// clang-format on

}  // namespace lmc::testing
