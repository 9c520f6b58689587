#pragma once

#include "compiler/ir/module.h"
#include "compiler/target/options.h"

namespace lmc {

/// Each rank halves the least work that cuDNN gets.
inline constexpr char kCudnnKnob[] = "cudnn convolutions";

/// Gives large convolutions to cuDNN, whose kernels copy no windows.
///
///   convolution x, w
/// becomes
///   channels_first(cudnn_convolution channels_last(x), channels_last(w))
///
/// What leads from one such convolution to the next is then computed with its channels last, also
/// around a scan's carries, so that no step transposes.
void convolve_with_cudnn(Function& function, const CompileOptions& options);

}  // namespace lmc
