#include "compiler/builder/convolution.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "compiler/ir/origin.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/convolution.h"

namespace lmc {
namespace {

template <class List>
List for_each_axis(std::string_view user, std::string_view option, const List& given, size_t axes) {
  if (given.size() == 1) return List(axes, given[0]);
  if (given.size() == axes) return given;
  throw Error("{}: the {} [{}] does not suit {} spatial {}", user, option, join(given, ","), axes,
              axes == 1 ? "axis" : "axes");
}

Windows make_windows(std::string_view user, const Shape& sizes, const Extents& stride,
                     const Shape& padding, const Extents& dilation) {
  const size_t axes = sizes.size();
  const Extents strides = for_each_axis(user, "stride", stride, axes);
  const Extents dilations = for_each_axis(user, "dilation", dilation, axes);
  const Shape margins =
      padding.size() == 2 * axes ? padding : for_each_axis(user, "padding", padding, axes);
  if (std::ranges::any_of(margins, is_known_negative))
    throw Error("{}: the padding must be at least 0, not {}", user, padding);
  Windows along;
  for (size_t i = 0; i < axes; ++i)
    along.push_back(
        {sizes[i], strides[i], dilations[i], margins[i], margins[margins.size() - axes + i]});
  return along;
}

Windows windows_of_weight(const OpDef& op, Value x, Value weight,
                          const ConvolutionOptions& options) {
  if (weight.rank() < 3 || weight.rank() != x.rank()) {
    throw Error("{}: {} and {} must each have two axes and then the same spatial ones", op.name,
                describe(x), describe(weight));
  }
  return make_windows(op.name, {weight.shape().begin() + 2, weight.shape().end()}, options.stride,
                      options.padding, options.dilation);
}

// As with `linear`, the weight is what tells convolutions apart in a profile.
Value named_after(Value weight, Value y) {
  return weight.name().empty() ? y : y.named(weight.name() + ".product");
}

Value with_bias(const OpDef& op, Value y, Value bias) {
  Shape column(y.rank() - 1, 1);
  column[0] = y.shape()[1];
  if (bias.shape() != Shape{column[0]})
    throw Error("{}: the bias {} must be [{}]", op.name, describe(bias), column[0]);
  return y + reshape(widened(bias), column);
}

class Pool {
 public:
  Pool(std::string_view user, Value x, const Extents& size, const PoolOptions& options) {
    if (size.empty() || std::ssize(size) > std::min(x.rank(), kMaxSpatialAxes))
      throw Error("{}: cannot pool {} over windows of [{}]", user, describe(x), join(size, ","));
    if (x.dtype() == DType::kBool) throw Error("{}: needs numbers, but got {}", user, describe(x));
    padded_ = make_windows(user, to_shape(size), options.stride.empty() ? size : options.stride,
                           options.padding, options.dilation);
    along_ = padded_;
    plane_.assign(x.shape().end() - std::ssize(size), x.shape().end());
    for (int64_t axis = x.rank() - std::ssize(size); Window & window : along_) {
      window.check(user);
      if (options.ceil_mode) window.after = rounded_up(user, window);
      window.check(user, x, axis++);
    }
  }

  Value windows_over(Value x, const Operand& filler) const { return windows(x, along_, filler); }
  Axes taps(Value windows) const { return tap_axes(windows, along_.size()); }

  /// How many elements each window averages.
  Value counts(DType dtype, bool counts_padding) const {
    Windows uncounted = along_;
    Type counted{dtype, plane_};
    for (size_t i = 0; counts_padding && i < along_.size(); ++i) {
      counted.shape[i] = padded_[i].before + plane_[i] + padded_[i].after;
      uncounted[i].before = 0;
      uncounted[i].after = along_[i].after - padded_[i].after;
    }
    Dim size = 1;
    for (const Window& window : along_) size = size * window.size;
    const auto is_whole = [](const Window& window) { return window.before + window.after == 0; };
    if (std::ranges::all_of(uncounted, is_whole)) return extent_of(size, dtype);
    const Value ones = windows(constant(1, counted), uncounted);
    return sum(ones, taps(ones));
  }

  /// For each tap, its element's position if that is the window's maximum, and else kNowhere.
  Value positions_of_maxima(Value all, Value maxima) const {
    const Value flat = iota({DType::kI64, {Type{.shape = plane_}.elements()}}, 0);
    const Value is_largest = logical_or(all == for_each_tap(maxima, all), all != all);
    return select(is_largest, windows_over(reshape(flat, plane_), kNowhere), kNowhere);
  }

  Value for_each_tap(Value pooled, Value all) const {
    Shape shape = all.shape();
    for (const int64_t axis : taps(all)) shape[axis] = 1;
    return reshape(pooled, shape);
  }

 private:
  static constexpr int64_t kNowhere = int64_t{1} << 48;

  // One more window fits, unless it would start in the padding.
  static int64_t rounded_up(std::string_view user, const Window& window) {
    if (!window.after.is_static()) throw Error("{}: ceil_mode needs a fixed padding", user);
    const int64_t longer = (window.after + window.stride - 1).extent();
    return std::max(window.after.extent(), std::min(longer, window.span().extent() - 1));
  }

  Windows padded_;
  Windows along_;  // with what ceil_mode adds
  Shape plane_;
};

Number lowest(DType dtype) {
  if (is_float(dtype)) return -std::numeric_limits<double>::infinity();
  return dtype == DType::kI32 ? int64_t{std::numeric_limits<int32_t>::min()}
                              : std::numeric_limits<int64_t>::min();
}

}  // namespace

Value convolution(Value x, Value weight, const ConvolutionOptions& options) {
  const Origin origin("convolution");
  if (std::ranges::any_of(options.output_padding, [](int64_t n) { return n != 0; }))
    throw Error("convolution: only a transposed one has an output_padding");
  Windows along = windows_of_weight(kConvolution, x, weight, options);
  for (int64_t axis = 2; Window & window : along) {
    if (!window.before.is_static() || !window.after.is_static())
      x = pad(x, axis, std::exchange(window.before, 0), std::exchange(window.after, 0));
    ++axis;
  }
  return named_after(weight, record_convolution(kConvolution, x, weight, along, options.groups));
}

Value convolution(Value x, Value weight, Value bias, const ConvolutionOptions& options) {
  const Origin origin("convolution");
  return with_bias(kConvolution, convolution(x, weight, options), bias);
}

Value transposed_convolution(Value x, Value weight, const ConvolutionOptions& options) {
  const Origin origin("transposed_convolution");
  const OpDef& op = kTransposedConvolution;
  Windows along = windows_of_weight(op, x, weight, options);
  const Extents added =
      for_each_axis(op.name, "output_padding", options.output_padding, along.size());
  if (!std::ranges::all_of(options.padding, &Dim::is_static) || std::ranges::min(added) < 0) {
    throw Error("{}: needs a fixed padding and an output_padding of at least 0, not {} and [{}]",
                op.name, options.padding, join(added, ","));
  }
  for (size_t i = 0; i < along.size(); ++i) along[i].after = along[i].after - added[i];
  return named_after(weight, record_convolution(op, x, weight, along, options.groups));
}

Value transposed_convolution(Value x, Value weight, Value bias, const ConvolutionOptions& options) {
  const Origin origin("transposed_convolution");
  return with_bias(kTransposedConvolution, transposed_convolution(x, weight, options), bias);
}

Value max_pool(Value x, const Extents& size, const PoolOptions& options) {
  const Origin origin("max_pool");
  const Pool pool("max_pool", x, size, options);
  const Value all = pool.windows_over(x, lowest(x.dtype()));
  const Value maxima = max(all, pool.taps(all));
  if (!x.type().is_float()) return maxima;
  return custom_gradient(maxima, {all}, [&](Value y, Value dy) {
    const Value positions = pool.positions_of_maxima(all, y);
    const Value first = min(positions, pool.taps(all), kKeepAxes);
    return Values{select(positions == first, pool.for_each_tap(dy, all), 0)};
  });
}

Value max_pool_indices(Value x, const Extents& size, const PoolOptions& options) {
  const Origin origin("max_pool_indices");
  const Pool pool("max_pool_indices", x, size, options);
  const Value all = pool.windows_over(x, lowest(x.dtype()));
  return min(pool.positions_of_maxima(all, max(all, pool.taps(all))), pool.taps(all));
}

Value average_pool(Value x, const Extents& size, const PoolOptions& options) {
  const Origin origin("average_pool");
  const Pool pool("average_pool", x, size, options);
  if (!x.type().is_float()) throw Error("average_pool: needs floats, but got {}", describe(x));
  if (options.divisor == 0) throw Error("average_pool: the divisor cannot be 0");
  const Value all = pool.windows_over(widened(x), 0);
  const Value sums = sum(all, pool.taps(all));
  return cast(options.divisor ? sums / *options.divisor
                              : sums / pool.counts(sums.dtype(), options.count_include_pad),
              x.dtype());
}

Value sliding_windows(Value x, int64_t axis, const Dim& size, int64_t stride, int64_t dilation) {
  const Origin origin("sliding_windows");
  if (axis < -x.rank() || axis >= x.rank())
    throw Error("sliding_windows: {} has no axis {}", describe(x), axis);
  if (axis < 0) axis += x.rank();
  const Window window{size, stride, dilation};
  window.check("sliding_windows", x, axis);
  const int64_t last = x.rank() - 1;
  Axes order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[axis], order[last]);
  const Value all = windows(transpose(x, order), {window});
  order[axis] = last + 1;
  order.push_back(last);
  return transpose(all, order);
}

}  // namespace lmc
