// The layers that work on each element alone.
#include <numbers>

#include "compiler/builder/layers.h"

namespace lmc {

// NaN passes, and 0 has no gradient.
Value relu(Value x) { return select(x <= 0, 0, x); }

Value silu(Value x) { return x * sigmoid(x); }

Value gelu(Value x) {
  const Value gate = 1 + erf(x * (1 / std::numbers::sqrt2));
  return x * 0.5 * gate;
}

Value gelu_tanh(Value x) {
  constexpr double kScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Value gate = 1 + tanh((x + x * x * x * 0.044715) * kScale);
  return x * 0.5 * gate;
}

// `maximum` and `minimum` pass a NaN on from either side, but would halve the gradient on a bound.
Value clamp(Value x, const std::optional<Operand>& low, const std::optional<Operand>& high) {
  if (low) {
    const Value raised = maximum(stop_gradient(x), *low);
    x = select(x >= *low, x, raised);
  }
  if (high) {
    const Value lowered = minimum(stop_gradient(x), *high);
    x = select(x <= *high, x, lowered);
  }
  return x;
}

Value softplus(Value x) {
  const Value is_positive = x > 0;
  const Value correction = log1p(exp(select(is_positive, -x, x)));
  return select(is_positive, x, 0) + correction;
}

Value log_sigmoid(Value x) { return -softplus(-x); }

}  // namespace lmc
