#include "compiler/builder/layers.h"

#include <functional>
#include <limits>

#include "compiler/ir/origin.h"
#include "compiler/ops/checks.h"

namespace lmc {
namespace {

// Subtracting this keeps exp from overflowing. Results do not depend on it, so neither do
// gradients.
Value largest_along(Value logits, Axes axes) {
  return stop_gradient(max(logits, std::move(axes), kKeepAxes));
}

Value drop_where(Value x, double rate, const std::function<Value()>& draw_mask) {
  if (!(rate >= 0 && rate < 1)) {
    throw Error("dropout of {}: the rate must be at least 0 and below 1, not {}", x, rate);
  }
  if (rate == 0) return x;
  const Value dropped = draw_mask();
  return select(dropped, 0, x * (1 / (1 - rate)));
}

// Squares, and sums over many classes, pass the largest f16 long before a layer's result does.
Value in_full_range(Value x, const std::function<Value(Value)>& layer) {
  return cast(layer(widened(x)), x.dtype());
}

}  // namespace

Value embedding(Value ids, Value table) { return gather(table, ids); }

Value linear(Value x, Value weight) {
  const Origin origin("linear");
  if (x.rank() == 0 || weight.rank() != 2 || x.shape().back() != weight.shape()[1]) {
    throw Error("linear: {} does not fit {}: the shapes must be [...,inputs] and [outputs,inputs]",
                describe(x), describe(weight));
  }
  // Products are most of a profile, where the weight is what tells them apart.
  const Value product = matmul(x, transpose(weight));
  return weight.name().empty() ? product : product.named(weight.name() + ".product");
}

Value linear(Value x, Value weight, Value bias) { return linear(x, weight) + widened(bias); }

Value dropout(EntryPoint& entry, Value x, double rate) {
  return drop_where(x, rate, [&] { return entry.random_mask(x.shape(), rate); });
}

Value locked_dropout(EntryPoint& entry, Value x, double rate) {
  if (x.rank() == 0) throw Error("locked_dropout: {} has no steps", describe(x));
  return drop_where(x, rate, [&] { return entry.random_mask(without_first(x.shape()), rate); });
}

Value embedding_with_dropout(EntryPoint& entry, Value ids, Value table, double rate) {
  return drop_where(embedding(ids, table), rate, [&] {
    Shape one_for_each_row(table.rank(), 1);
    one_for_each_row[0] = table.shape()[0];
    return gather(entry.random_mask(one_for_each_row, rate), ids);
  });
}

// The variance about any fixed centre, less the square of the mean's distance from it. With the
// mean itself as the centre nothing cancels, and since it is fixed, neither sum of the gradient
// waits for the other. In a scan that is one exchange between threads instead of two.
Value layer_norm(Value input, Value gain, double epsilon) {
  const Origin origin("layer_norm");
  const auto normalize = [epsilon](Value x) {
    const Value average = mean(x, {-1}, kKeepAxes);
    const Value centre = stop_gradient(average);
    const Value deviation = x - centre;
    const Value offset = average - centre;
    const Value variance = mean(deviation * deviation, {-1}, kKeepAxes) - offset * offset;
    return (x - average) * rsqrt(variance + epsilon);
  };
  return in_full_range(input, normalize) * gain;
}

Value rms_norm(Value input, Value gain, double epsilon) {
  const Origin origin("rms_norm");
  const auto normalize = [epsilon](Value x) {
    return x * rsqrt(mean(x * x, {-1}, kKeepAxes) + epsilon);
  };
  return in_full_range(input, normalize) * gain;
}

Value norm(Value input, Axes axes, Reduced reduced) {
  const Origin origin("norm");
  return in_full_range(input, [&](Value x) {
    const Value squares = sum(x * x, axes, reduced);
    return select(squares == 0, 0, sqrt(squares));
  });
}

// The lookup is there to report an id that is out of range.
Value one_hot(Value ids, const Dim& classes, DType dtype) {
  const Origin origin("one_hot");
  if (ids.dtype() != DType::kI32 && ids.dtype() != DType::kI64) {
    throw Error("one_hot: needs integers, but got {}", describe(ids));
  }
  const Value all = iota({ids.dtype(), {classes}}, 0);
  return cast(equal(reshape(gather(all, ids), joined(ids.shape(), {1})), all), dtype);
}

// An infinite maximum is not subtracted, which would give NaN.
Value logsumexp(Value input, Axes axes, Reduced reduced) {
  const Origin origin("logsumexp");
  return in_full_range(input, [&](Value x) {
    const Value largest = largest_along(x, axes);
    const Value shift = select(abs(largest) == std::numeric_limits<double>::infinity(), 0, largest);
    const Value rest = log(sum(exp(x - shift), axes, reduced));
    return rest + reshape(shift, rest.shape());
  });
}

Value softmax(Value logits, int64_t axis) {
  const Origin origin("softmax");
  return in_full_range(logits, [axis](Value x) {
    const Value weights = exp(x - largest_along(x, {axis}));
    return weights / sum(weights, {axis}, kKeepAxes);
  });
}

Value log_softmax(Value logits, int64_t axis) {
  const Origin origin("log_softmax");
  return in_full_range(logits, [axis](Value x) {
    const Value gaps = x - largest_along(x, {axis});
    return gaps - log(sum(exp(gaps), {axis}, kKeepAxes));
  });
}

Value softmax_cross_entropy(Value logits, Value targets) {
  const Origin origin("softmax_cross_entropy");
  return in_full_range(logits, [targets](Value x) {
    const Value picked = pick(x, targets);
    const Value largest = largest_along(x, {-1});
    const Value margin = reshape(largest, targets.shape()) - picked;
    return margin + log(sum(exp(x - largest), {-1}));
  });
}

}  // namespace lmc
