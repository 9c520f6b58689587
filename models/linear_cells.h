// The cells whose next state is linear in the last one. cells.cc lists them.
#pragma once

#include "models/layer.h"

namespace lmc::models {

Value min_gru(const Layer& layer);
Value mamba(const Layer& layer);

// These have a square matrix for each head.

Value mamba2(const Layer& layer);
Value gla(const Layer& layer);
Value gated_delta(const Layer& layer);
Value rwkv7(const Layer& layer);
Value mlstm(const Layer& layer);

}  // namespace lmc::models
