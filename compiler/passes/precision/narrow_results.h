#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Has a matmul of 16-bit operands write 16 bits, if only scans and casts to that type read it.
///
///   scan over(xw = bf16(xs) @ bf16(w)) { tanh(xw + h @ r) }
/// becomes
///   scan over(xw = bf16(bf16(xs) @ bf16(w))) { tanh(f32(xw) + h @ r) }
///
/// Such a result has a row for each step, and is among the largest tensors of a call. PyTorch
/// rounds it likewise. The pass runs for stateless plans, whose memory is the caller's, and after
/// every pass that records matmuls anew.
/// It does the same for the few parts of a gradient that the blocks of a local scan leave to be
/// added.
void narrow_results(Function& function, DType dtype);

}  // namespace lmc
