#pragma once

#include "models/cells.h"

namespace lmc::models {

/// Given a branch's output, what is added to the residual stream.
using Dropout = std::function<Value(Value)>;

/// The layer as a residual block, as in a transformer: x += cell(norm(x)), and then
/// x += mlp(norm(x)), with an RMS norm and a gated MLP.
Value residual_block(const Cell& cell, Layer layer, const Dropout& drop);

/// The norm after the last block.
Value last_norm(EntryPoint& entry, Value x);

}  // namespace lmc::models
