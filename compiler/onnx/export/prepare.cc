#include "compiler/onnx/export/prepare.h"

#include "compiler/analysis/stock_cell.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"
#include "compiler/passes/loops/hoist_from_scan.h"
#include "compiler/passes/prepare/drop_stop_gradients.h"
#include "compiler/passes/simplify/simplify.h"

namespace lmc::onnx {
namespace {

Types infer_stock_layer(const Node& node) {
  const Type& h = node.operand(1).type();
  Types types(node.integer("carries"), h);
  types.push_back({h.dtype, joined({node.operand(0).shape()[0]}, h.shape)});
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

/// Whether each row of the bools [steps, batch] is true for some steps, and then false.
bool is_within_lengths(Value live) {
  const Node* comparison = live.made_by(kLess);
  const Node* time = comparison ? comparison->operand(0).made_by(kIota) : nullptr;
  const Node* lengths = comparison ? comparison->operand(1).made_by(kBroadcast) : nullptr;
  return time && time->integer("axis") == 0 && lengths && lengths->operand(0).rank() == 1;
}

// ONNX's layers have no resets, and ONNX Runtime has them for f32 alone. Their weights are stored
// in ONNX's order of gates, so they must be parameters.
std::optional<Values> replace_stock_cell(Node& node) {
  if (!node.is(kScan)) return std::nullopt;
  const Scan scan(node);
  const std::optional<StockLayer> layer = find_stock_layer(scan);
  if (!layer || layer->handovers || (layer->live && !is_within_lengths(layer->live)) ||
      layer->input.dtype() != DType::kF32) {
    return std::nullopt;
  }
  Attributes attributes{{"cell", to_string(layer->cell.kind)},
                        {"carries", std::ssize(layer->carries)},
                        {"reverse", node.integer("reverse")}};
  const Values weights = layer->cell.weights();
  for (size_t i = 0; const char* role : {"weight_ih", "weight_hh", "bias_ih", "bias_hh"}) {
    const Node* parameter = weights[i++].made_by(kLoad);
    if (!parameter) return std::nullopt;
    attributes[role] = parameter->text("global");
  }

  Values operands{layer->input};
  for (const size_t carry : layer->carries) operands.push_back(scan.initial(carry));
  if (layer->live) operands.push_back(sum(cast(layer->live, DType::kI32), {0}));
  Values results = create(kStockLayer, operands, attributes).results();
  // ONNX Runtime clears the state of an empty row, which a scan keeps.
  for (size_t i = 0; layer->live && i < layer->carries.size(); ++i) {
    const Value lengths = reshape(operands.back(), {results[i].shape()[0], 1});
    results[i] = select(lengths > 0, results[i], operands[1 + i]);
  }
  return layer->results_of(scan, results);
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

std::optional<Values> expand(Node& node) {
  if (!node.op().expand) return std::nullopt;
  return Values{node.op().expand(node)};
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
  drop_stop_gradients(function);
  rewrite(function.body, replace_stock_cell);
  rewrite(function.body, replace_pad);
  while (rewrite(function.body, expand)) continue;
  hoist_from_scan(function);
  simplify(function);
  walk(function.body, give_a_sequence);
  return has_state;
}

}  // namespace lmc::onnx
