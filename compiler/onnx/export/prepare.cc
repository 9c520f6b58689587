#include "compiler/onnx/export/prepare.h"

#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"
#include "compiler/passes/drop_stop_gradients.h"
#include "compiler/passes/hoist_from_scan.h"
#include "compiler/passes/simplify.h"

namespace lmc::onnx {
namespace {

Types infer_stock_layer(const Node& node) {
  const Type& h = node.operand(1).type();
  Types types(node.integer("carries"), h);
  types.push_back({h.dtype, joined({node.dim("steps")}, h.shape)});
  return types;
}

void refuse_training(Function& function, const Module& module) {
  walk(function.body, [&](const Node& node) {
    if (node.is(kStore) && module.global(node.text("global")).kind == Global::Kind::kParameter) {
      throw Error("it changes the parameter @{}", node.text("global"));
    }
    if (node.is(kGradient)) throw Error("it takes a gradient");
    if (node.is(kRandom)) throw Error("it draws random numbers");
  });
}

bool replace_state(Function& function, const Module& module, bool exposes_state) {
  std::map<std::string, Value> inputs;
  return rewrite(function.body, [&](Node& node) -> std::optional<Values> {
    if (!node.is(kLoad) && !node.is(kStore)) return std::nullopt;
    const Global& global = module.global(node.text("global"));
    if (global.kind != Global::Kind::kState) return std::nullopt;
    if (node.is(kStore)) {
      if (!exposes_state) return Values();
      function.output_names.push_back(global.name + ".next");
      function.body.yields.push_back(node.operand(0));
      return Values();
    }
    if (exposes_state) {
      Value& input = inputs[global.name];
      if (!input) input = function.body.add_argument(global.type, global.name);
      return Values{input};
    }
    if (global.fill.kind != Fill::Kind::kConstant) {
      throw Error("the state @{} starts at random, so it must be an input", global.name);
    }
    return Values{constant(global.fill.a, global.type)};
  });
}

// ONNX's layers have no resets, and ONNX Runtime has them for f32 alone.
std::optional<Values> replace_stock_cell(Node& node) {
  if (!node.is(kScan) || !node.has("stock") || node.has("resets")) return std::nullopt;
  const Scan scan(node);
  if (scan.carry(0).dtype() != DType::kF32) return std::nullopt;
  Values operands{scan.sequence(0)};
  for (size_t i = 0; i < scan.carry_count(); ++i) operands.push_back(scan.initial(i));
  if (scan.sequence_count() > 1) operands.push_back(sum(cast(scan.sequence(1), DType::kI32), {0}));
  return create(kStockLayer, operands, node.attributes).results();
}

std::optional<Values> replace_pad(Node& node) {
  if (!node.is(kPad)) return std::nullopt;
  Value x = node.operand(0);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    Type margin = x.type();
    margin.shape[axis] = node.result().shape()[axis] - x.shape()[axis];
    if (margin.shape[axis] != 0) x = concat({x, zeros(margin)}, axis);
  }
  return Values{x};
}

/// ONNX's Scan counts its steps by a sequence.
void give_a_sequence(Node& node) {
  if (!node.is(kScan) || Scan(node).sequence_count() > 0) return;
  const InsertionPoint before(node);
  Scan(node).add_sequence(iota({DType::kI64, {node.dim("steps")}}, 0));
}

}  // namespace

const OpDef kStockLayer{.name = "stock_layer", .infer = infer_stock_layer};

bool prepare_for_export(Function& function, const Module& module, bool exposes_state) {
  refuse_training(function, module);
  const bool has_state = replace_state(function, module, exposes_state);
  rewrite(function.body, replace_stock_cell);
  rewrite(function.body, replace_pad);
  drop_stop_gradients(function);
  hoist_from_scan(function);
  simplify(function);
  walk(function.body, give_a_sequence);
  return has_state;
}

}  // namespace lmc::onnx
