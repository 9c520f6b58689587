#include "compiler/scan/cudnn/use_cudnn.h"

#include <algorithm>

#include "compiler/analysis/constants.h"
#include "compiler/analysis/dead_code.h"
#include "compiler/analysis/stock_cell.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/cudnn_layer.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/precision/narrow_products.h"
#include "compiler/scan/strategy.h"

namespace lmc {
namespace {

Error refusal(const Function& function, const Node& node, std::string_view reason) {
  return cannot_run(ScanStrategy::kCudnn, node, function, reason);
}

bool is_all_true(Value bools) {
  if (const Node* joined = bools.made_by(kConcat)) {
    return std::ranges::all_of(joined->operands, is_all_true);
  }
  return bools.type().elements() == 0 || constant_value(bools) == 1;
}

StockLayer require_layer(const Function& function, Scan scan) {
  const Node& node = scan.node();
  const std::optional<StockLayer> layer = find_stock_layer(scan);
  if (!layer) {
    throw refusal(function, node,
                  "cuDNN has only the stock cells, PyTorch's lstm and gru, with h as their output");
  }
  if (layer->live) throw refusal(function, node, "its rows differ in length");
  if (layer->handovers && !is_all_true(layer->handovers)) {
    throw refusal(function, node, strf("with resets it must have 1 step, not {}", scan.steps()));
  }
  if (scan.reverse()) throw refusal(function, node, "a layer runs forward in time");
  return *layer;
}

Values replace_scan(Scan scan, const StockLayer& layer, Precision precision) {
  Values operands = {layer.input};
  for (const size_t carry : layer.carries) operands.push_back(scan.initial(carry));
  std::ranges::copy(layer.cell.weights(), std::back_inserter(operands));
  const std::optional<DType> narrow = short_type_of(precision);
  if (narrow && scan.carry(0).shape().back().extent() >= kLeastNarrowed) {
    for (Value& operand : operands) operand = cast(operand, *narrow);
  }
  Values results = create(kCudnnLayer, operands, {{"cell", to_string(layer.cell.kind)}}).results();
  for (Value& result : results) result = cast(result, layer.input.dtype());
  std::ranges::rotate(results, results.begin() + 1);  // cuDNN gives all steps first.
  return layer.results_of(scan, results);
}

const RegisteredPass kPass({
    .name = "use-cudnn",
    .summary = "under --scan cudnn, replace stock cells by cuDNN's layers",
    .run = use_cudnn,
});

}  // namespace

void use_cudnn(Module& module, const CompileOptions& options) {
  if (options.scan != ScanStrategy::kCudnn) return;
  if (!options.target.is_cuda()) {
    throw Error(
        "--scan cudnn needs a GPU, but the target is {}\n"
        "  to fix: use --target cuda, or --scan auto",
        options.target);
  }
  for (Function& function : module.functions) {
    rewrite(function.body, [&](Node& node) -> std::optional<Values> {
      if (!node.is(kScan)) return std::nullopt;
      return replace_scan(Scan(node), require_layer(function, Scan(node)), options.precision);
    });
    eliminate_dead_code(function.body);
  }
}

}  // namespace lmc
