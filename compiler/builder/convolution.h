// Convolution and pooling, with PyTorch's layouts and options.
//
// An option is a list with a number for each spatial axis, or one for all. `padding` may also have
// two for each: all those before the axes, and then all those behind.
#pragma once

#include "compiler/builder/builder.h"
#include "compiler/ir/division.h"

namespace lmc {

struct ConvolutionOptions {
  Extents stride = {1};
  Shape padding = {0};
  Extents dilation = {1};
  int64_t groups = 1;
  /// For a transposed convolution alone: what is added to the end of each axis.
  Extents output_padding = {0};
};

/// [batch, inputs, ...] and a weight [outputs, inputs / groups, taps...] -> [batch, outputs, ...],
/// over one to three spatial axes. Operands of 16 bits give f32.
Value convolution(Value x, Value weight, const ConvolutionOptions& options = {});
Value convolution(Value x, Value weight, Value bias, const ConvolutionOptions& options = {});

/// The gradient of `convolution` for its input. The weight is [inputs, outputs / groups, taps...].
Value transposed_convolution(Value x, Value weight, const ConvolutionOptions& options = {});
Value transposed_convolution(Value x, Value weight, Value bias,
                             const ConvolutionOptions& options = {});

struct PoolOptions {
  Extents stride = {};  ///< by default, the window's size
  Shape padding = {0};
  Extents dilation = {1};
  /// Whether a last window may reach past the padding, if it starts before that.
  bool ceil_mode = false;
  /// For an average alone: whether padding counts, or what to divide by in place of any count.
  bool count_include_pad = true;
  std::optional<int64_t> divisor = {};
};

/// These pool the last axes of x, one for each of `size`. Of equal maxima, the first gets all of
/// the gradient.
Value max_pool(Value x, const Extents& size, const PoolOptions& options = {});
Value average_pool(Value x, const Extents& size, const PoolOptions& options = {});
/// Where each maximum lies, as an i64 row-major position within the pooled axes.
Value max_pool_indices(Value x, const Extents& size, const PoolOptions& options = {});

/// As PyTorch's `unfold`: the axis counts the windows, and a new last axis has each one's elements.
Value sliding_windows(Value x, int64_t axis, const Dim& size, int64_t stride = 1,
                      int64_t dilation = 1);

}  // namespace lmc
