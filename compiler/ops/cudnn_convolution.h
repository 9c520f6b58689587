// A convolution or one of its gradients, run by cuDNN. Only convolve-with-cudnn and gradients make
// these.
#pragma once

#include <utility>

#include "compiler/ir/op_def.h"

namespace lmc {

/// It has two of these tensors, in this order, and its attribute `gives` names the third:
///
///   input     [batch, positions..., inputs]
///   weight    [outputs, taps..., inputs / groups]
///   output    [batch, positions..., outputs]
///
/// All are of one float type. The other attributes are `groups`, and `strides`, `dilations` and
/// `padding` with a number for each of one or two spatial axes.
extern const RegisteredOp kCudnnConvolution;

enum class ConvolutionPart { kInput, kWeight, kOutput };
ConvolutionPart part_given_by(const Node& node);

/// Those of such a node, of which one is its result.
struct ConvolutionTensors {
  Value input, weight, output;

  static ConvolutionTensors of(const Node& node);
};

/// cuDNN counts a tensor's elements in 32 bits.
inline bool fits_cudnn(const Dim& elements) { return std::in_range<int32_t>(elements.bound()); }

/// Records the node that gives the null one, which has that shape.
Value record_cudnn_convolution(const ConvolutionTensors& known, Shape shape, Attributes attributes);

}  // namespace lmc
