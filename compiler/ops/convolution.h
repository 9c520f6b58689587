// Convolution and its transpose, as a model holds them. They stay whole until extents are known,
// so that ONNX gets one node for each, and expand-convolutions can choose a form by their sizes.
#pragma once

#include "compiler/ops/windows.h"

namespace lmc {

/// Attributes `strides`, `dilations`, `before` and `after`, with a number for each spatial axis,
/// and `groups`. Operands of 16 bits give f32.
///
///   convolution              [batch, inputs, ...] and [outputs, inputs / groups, taps...]
///   transposed_convolution   [batch, inputs, ...] and [inputs, outputs / groups, taps...]
///
/// The second is the gradient of the first, so its padding is cut from its result. There, a
/// negative `after` adds to the result instead.
extern const RegisteredOp kConvolution, kTransposedConvolution;

inline constexpr int64_t kMaxSpatialAxes = 3;

bool is_convolution(const Node& node);
Windows windows_of(const Node& convolution);

/// The sizes in `along` are ignored, since the weights have them. The padding must be static.
Value record_convolution(const OpDef& op, Value x, Value weight, const Windows& along,
                         int64_t groups);

/// The same value as a contraction over windows.
Value expand_convolution(const Node& node);

}  // namespace lmc
