#pragma once

#include "compiler/ir/module.h"

namespace lmc {

/// Gives every product of f32 matrices operands of that type; its result stays f32. The pass does
/// this under precision bf16 or f16.
///
///   x @ transpose(w)   becomes   bf16(x) @ transpose(bf16(w))
///
/// Each tensor is cast once, where it is defined and below any transpose or reshape, so the forward
/// and backward products share the copy and no weight is cast inside a loop.
///
/// A sum over the leading axes of such a tensor, which is the gradient of a bias, reads the copy
/// too. The f32 tensor then need never be stored.
///
/// A product whose right matrix has a side under kLeastNarrowed stays f32.
void narrow_products(Function& function, DType dtype);

/// Below this a product gains no speed from 16 bits, and has too few terms to even out rounding.
inline constexpr int64_t kLeastNarrowed = 8;

}  // namespace lmc
