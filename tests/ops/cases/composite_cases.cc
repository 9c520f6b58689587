// Cases for what the builder makes of several ops.
#include <numeric>

#include "compiler/builder/layers.h"
#include "compiler/builder/scan.h"
#include "tests/ops/cases/case.h"

namespace lmc::testing {
namespace {

constexpr DType kF32 = DType::kF32;

/// Its rule is the true one, and reads the result.
Value own_tanh(Value x) {
  return custom_gradient(tanh(stop_gradient(x)), {x},
                         [](Value y, Value dy) { return Values{dy * (1 - y * y)}; });
}

Value ramp(const Shape& shape) {
  std::vector<double> elements(Type{kF32, shape}.elements().extent());
  std::iota(elements.begin(), elements.end(), -20);
  return constant_array(elements, {kF32, shape}) / 64;
}

Step keep(Value h) { return {.carries = {h}, .emits = {h}}; }

}  // namespace

// clang-format off

Group composite_cases() {
  return {"composite", {
    {"arrays", [](Inputs& in) -> Values {
      const Value x = in.floats({2, 3});
      const Value c = constant_array({1.5, -2, 0.25, 0, 8, -0.125}, x.type());
      const Value mask = constant_array({true, false, true}, {DType::kBool, {3}});
      return {x * c, transpose(c), select(mask, x, 0), matmul(x, transpose(c)), slice(c, 1, 2, 1),
              gather(x, constant_array({1, 1, 0}, {DType::kI32, {3}})),
              cast(constant_array({0.5, -3}, {DType::kBF16, {2}}), kF32)};
    }},
    {"long_arrays", [](Inputs& in) -> Values {
      const Value c = ramp({9, 11});
      return {c * in.floats({11}), sum(c, {0}), gather(c, in.integers({4}, 9))};
    }},
    {"arrays_in_a_scan", [](Inputs& in) -> Values {
      const Value h0 = in.floats({3, 9});
      return scan({h0}, {ramp({4, 3, 9})}, [](Value h, Value x) {
        return keep(tanh(matmul(h, ramp({9, 9})) * ramp({9}) + x));
      }).emits;
    }},
    {"pad_both_sides", [](Inputs& in) -> Values {
      const Value x = in.floats({3, 5});
      return {pad(x, -1, 2, 1), pad(x, 0, 1, 0, -7), pad(x, 1, 0, 3, in.floats({})), pad(x, 0, 0, 0)};
    }},
    {"cumsum", [](Inputs& in) -> Values {
      const Value x = in.floats({3, 4, 5});
      return {cumsum(x, 0), cumsum(x, 1, /*reverse=*/true), cumsum(x, -1), cumsum(x > 0, 1),
              cumsum(in.floats({7}), 0), cumsum(in.floats({0, 2}), 0)};
    }},
    {"cumsum_in_a_scan_with_lengths", [](Inputs& in) -> Values {
      const Value h0 = in.floats({3, 5}), xs = in.floats({4, 3, 5});
      return scan({h0}, {xs}, [](Value h, Value x) { return keep(tanh(cumsum(h * x, 1))); },
                  {.lengths = in.given({DType::kI32, {3}}, {4, 0, 2})}).emits;
    }},
    {"activations", [](Inputs& in) -> Values {
      const Value x = in.floats({3, 13}, 4);
      return {relu(x), silu(x), gelu(x), gelu_tanh(x), clamp(x, -1, 2), clamp(x, in.floats({13}), {}),
              clamp(cast(x, DType::kI32), {}, 1)};
    }},
    {"normalisation", [](Inputs& in) -> Values {
      const Value x = in.floats({3, 4, 5}, 3);
      return {softmax(x, 0), log_softmax(x, -2), logsumexp(x, {0, 2}), logsumexp(x, {1}, kKeepAxes),
              rms_norm(x, in.floats({5})), one_hot(in.integers({3, 4}, 5), 5) * x};
    }},
    {"custom_gradient", [](Inputs& in) -> Values {
      const Value x = in.floats({3, 5}), w = in.floats({5, 2});
      const Value product = custom_gradient(matmul(x, w), {x, w}, [&](Value, Value dy) {
        return Values{matmul(dy, transpose(w)), matmul(transpose(x), dy)};
      });
      return {own_tanh(product), gradient(sum(own_tanh(x) * x), {x})[0]};
    }},
    {"custom_gradient_with_a_loop", [](Inputs& in) -> Values {
      const Value x = in.floats({3, 5});
      return {custom_gradient(cumsum(x, 1), {x}, [](Value, Value dy) {
        return Values{cumsum(dy, 1, /*reverse=*/true)};
      })};
    }},
    {"custom_gradient_in_a_scan", [](Inputs& in) -> Values {
      const Value h0 = in.floats({3, 5}), xs = in.floats({4, 3, 5}), w = in.floats({5, 5});
      const auto step = [&](Value h, Value x) {
        return keep(own_tanh(matmul(h, own_tanh(w)) + matmul(own_tanh(x), w)));
      };
      const Value hs = scan({h0}, {xs}, step).emits[0];
      const Value lengths = in.given({DType::kI32, {3}}, {1, 4, 0});
      return {hs, gradient(sum(hs * hs), {w})[0], scan({h0}, {xs}, step, {.lengths = lengths}).emits[0]};
    }},
  }};
}

// clang-format on

}  // namespace lmc::testing
