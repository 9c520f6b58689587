#pragma once

#include "compiler/ir/module.h"
#include "compiler/ir/op_def.h"

namespace lmc::onnx {

/// A stock layer, whose attributes name its `cell` and its parameters. It takes x [steps, batch,
/// inputs], the initial carries and perhaps i32 lengths, and gives the last carries and every h.
extern const OpDef kStockLayer;

/// Leaves an entry point with only ops that ONNX has: state becomes inputs and outputs, or else
/// constants, and stock cells become kStockLayer. Returns whether it had any state.
bool prepare_for_export(Function& function, const Module& module, bool exposes_state);

}  // namespace lmc::onnx
