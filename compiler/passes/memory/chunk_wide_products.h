#pragma once

#include <cstdint>

#include "compiler/ir/module.h"

namespace lmc {

/// Each rank of this knob halves the size from which a result is chunked, at first an eighth of
/// the memory budget.
inline constexpr const char* kChunkKnob = "chunk size";

/// Computes a product whose result exceeds `most_bytes`, and all that reads it, a few rows at a
/// time, so that the whole result never exists.
///
///   y = x @ w;  g = exp(y - max(y));  loss = sum(g, last axis);  dw = g' @ x
/// becomes
///   dw, loss = scan carry(dw = 0) over(x = chunks of x) {
///     y = x @ w;  g = exp(y - max(y));  yield carry(dw + g' @ x) emit(sum(g, last axis))
///   }
///
/// That is the softmax over a large vocabulary, with its gradient. Each row gets the same
/// arithmetic as before; only sums over rows change their order. Where wide work waits for such a
/// sum, it goes in a later loop, which computes the product again.
///
/// A product stays whole if a value as wide as it is an output, or meets an op that mixes rows in
/// another way. A chunk's rows divide the whole, so none is padded. Run after differentiation, and
/// after hoisting and sinking, which would undo it.
void chunk_wide_products(Function& function, int64_t most_bytes);

}  // namespace lmc
