// Convolution and pooling.
#include "compiler/builder/convolution.h"

#include <algorithm>
#include <numeric>

#include "compiler/ir/names.h"
#include "compiler/onnx/import/operators/operators.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/convolution.h"

namespace lmc::onnx {
namespace {

Shape spatial_extents(Value x) {
  if (x.rank() < 3) throw Error("{} has no spatial axis", describe(x));
  return {x.shape().begin() + 2, x.shape().end()};
}

Extents list_of(Operation& op, std::string_view name, size_t count, int64_t otherwise) {
  Extents list = op.integers(name).value_or(Extents(count, otherwise));
  if (list.size() == count) return list;
  throw Error("the attribute {} must have {}", quote(name), counted(count, "number"));
}

/// The attributes that all these operators have.
struct Sliding {
  Sliding(Operation& op, const Shape& sizes)
      : strides(list_of(op, "strides", sizes.size(), 1)),
        dilations(list_of(op, "dilations", sizes.size(), 1)),
        pads(to_shape(list_of(op, "pads", 2 * sizes.size(), 0))),
        auto_pad(op.text("auto_pad").value_or("NOTSET")) {
    if (auto_pad != "NOTSET" && auto_pad != "VALID" && !is_same()) {
      throw Error("auto_pad is {}, and must be NOTSET, VALID, SAME_UPPER or SAME_LOWER",
                  quote(auto_pad));
    }
    if (auto_pad != "NOTSET") std::ranges::fill(pads, 0);
    for (size_t i = 0; i < sizes.size(); ++i) {
      windows.push_back({sizes[i], strides[i], dilations[i]});
      windows.back().check("its window");
    }
  }

  bool is_same() const { return auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER"; }

  void share_padding(const Operation& op, size_t axis, const Dim& total) {
    pads[axis] = op.extent(floor_div(total + (auto_pad == "SAME_UPPER" ? 0 : 1), 2));
    pads[windows.size() + axis] = total - pads[axis];
  }

  /// Pads as little as gives a window for each stride, if auto_pad asks for that.
  void pad_to_same(const Operation& op, const Shape& extents) {
    for (size_t i = 0; is_same() && i < windows.size(); ++i) {
      const Window& window = windows[i];
      if (window.size == 1) continue;
      const Dim total = window.extent(floor_div(extents[i] - 1, window.stride) + 1) - extents[i];
      const bool may_be_negative = is_known_negative(window.span() - window.stride);
      share_padding(op, i, op.extent(may_be_negative ? maximum(Integer(total), 0) : total));
    }
  }

  Extents strides;
  Extents dilations;
  Shape pads;
  std::string auto_pad;
  Windows windows;
};

/// With its spatial extents as the importer knows them.
Value adopted(const Operation& op, Value y) {
  for (int64_t axis = 2; axis < y.rank(); ++axis) {
    const Dim extent = y.shape()[axis];
    op.recorder().dimensions().make_room(extent);
    y = slice(y, axis, 0, op.extent(extent));
  }
  return y;
}

Sliding sliding_of_weight(Operation& op) {
  const Shape sizes = spatial_extents(op.value(1));
  if (spatial_extents(op.value(0)).size() != sizes.size())
    throw Error("{} does not fit {}", describe(op.value(0)), describe(op.value(1)));
  const std::optional<Extents> declared = op.integers("kernel_shape");
  if (declared && declared->size() != sizes.size())
    throw Error("kernel_shape does not fit {}", describe(op.value(1)));
  for (size_t i = 0; declared && i < sizes.size(); ++i)
    op.require_equal(sizes[i], (*declared)[i], "kernel_shape must be the weight's");
  return {op, sizes};
}

Tensors convolve(Operation& op) {
  const Value x = op.value(0);
  const Value weight = op.value(1);
  Sliding sliding = sliding_of_weight(op);
  sliding.pad_to_same(op, spatial_extents(x));
  const ConvolutionOptions options{sliding.strides, sliding.pads, sliding.dilations,
                                   op.integer("group").value_or(1)};
  op.unify(x.shape()[1], weight.shape()[1] * options.groups);
  const Value y = op.has_input(2) ? convolution(x, weight, op.value(2), options)
                                  : convolution(x, weight, options);
  return {adopted(op, cast(y, x.dtype()))};
}

Tensors convolve_transposed(Operation& op) {
  const Value x = op.value(0);
  const Value weight = op.value(1);
  Sliding sliding = sliding_of_weight(op);
  const Shape extents = spatial_extents(x);
  Extents added = list_of(op, "output_padding", extents.size(), 0);
  const std::optional<Extents> asked = op.integers("output_shape");
  // Some exporters put the batch and the channels in front.
  if (asked && asked->size() != extents.size() && asked->size() != extents.size() + 2)
    throw Error("output_shape does not fit {}", describe(x));
  for (size_t i = 0; (asked || sliding.is_same()) && i < extents.size(); ++i) {
    const Dim wanted =
        asked ? (*asked)[asked->size() - extents.size() + i] : extents[i] * sliding.strides[i];
    const Dim excess = sliding.windows[i].extent(extents[i]) + added[i] - wanted;
    if (!excess.is_static()) throw Error("output_shape needs fixed extents, not {}", describe(x));
    if (excess.extent() < 0) added[i] = (added[i] - excess).extent();
    sliding.share_padding(op, i, std::max<int64_t>(excess.extent(), 0));
  }
  const ConvolutionOptions options{sliding.strides, sliding.pads, sliding.dilations,
                                   op.integer("group").value_or(1), added};
  op.unify(x.shape()[1], weight.shape()[0]);
  const Value y = op.has_input(2) ? transposed_convolution(x, weight, op.value(2), options)
                                  : transposed_convolution(x, weight, options);
  return {adopted(op, cast(y, x.dtype()))};
}

std::pair<Extents, PoolOptions> read_pool(Operation& op) {
  const Shape extents = spatial_extents(op.value(0));
  if (!op.integers("kernel_shape")) throw Error("the attribute \"kernel_shape\" is missing");
  const Extents size = list_of(op, "kernel_shape", extents.size(), 1);
  Sliding sliding(op, to_shape(size));
  sliding.pad_to_same(op, extents);
  const bool ceil_mode = op.flag("ceil_mode") && !sliding.is_same();
  return {size, {sliding.strides, sliding.pads, sliding.dilations, ceil_mode}};
}

/// ONNX counts them through the whole tensor, and may count the spatial axes from the first.
Value in_whole_tensor(Value indices, const Shape& extents, bool is_column_major) {
  const auto number = [](const Dim& extent) { return extent_of(extent, DType::kI64); };
  if (is_column_major) {
    Value rest = indices;
    indices = zeros(rest.type());
    for (size_t i = extents.size(); i-- > 0;) {
      const Value outer = quotient(rest, number(extents[i]));
      indices = (indices - outer) * number(extents[i]) + rest;
      rest = outer;
    }
  }
  const Value channel =
      iota(indices.type(), 0) * number(indices.shape()[1]) + iota(indices.type(), 1);
  return channel * number(Type{.shape = extents}.elements()) + indices;
}

Tensors pool_maxima(Operation& op) {
  const Value x = op.value(0);
  const auto [size, options] = read_pool(op);
  const bool is_column_major = op.flag("storage_order");
  Tensors results{adopted(op, max_pool(x, size, options))};
  if (op.output_count() > 1) {
    const Value indices = adopted(op, max_pool_indices(x, size, options));
    results.emplace_back(in_whole_tensor(indices, spatial_extents(x), is_column_major));
  }
  return results;
}

Tensors pool_averages(Operation& op) {
  auto [size, options] = read_pool(op);
  options.count_include_pad = op.flag("count_include_pad");
  return {adopted(op, average_pool(op.value(0), size, options))};
}

template <Value (*reduce)(Value, Axes, Reduced)>
Tensors pool_globally(Operation& op) {
  Axes spatial(spatial_extents(op.value(0)).size());
  std::iota(spatial.begin(), spatial.end(), 2);
  return {reduce(op.value(0), spatial, kKeepAxes)};
}

}  // namespace

Operators convolution_operators() {
  return {{"Conv", 3, convolve},
          {"ConvTranspose", 3, convolve_transposed},
          {"MaxPool", 1, pool_maxima},
          {"AveragePool", 1, pool_averages},
          {"GlobalMaxPool", 1, pool_globally<lmc::max>},
          {"GlobalAveragePool", 1, pool_globally<mean>}};
}

}  // namespace lmc::onnx
