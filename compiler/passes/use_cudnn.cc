#include "compiler/passes/use_cudnn.h"

#include <algorithm>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/cudnn_layer.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"
#include "compiler/passes/eliminate_dead_code.h"
#include "compiler/passes/narrow_products.h"
#include "compiler/passes/pass.h"
#include "support/error.h"

namespace lmc {
namespace {

Error refusal(const Function& function, const Node& node, std::string_view reason) {
  return Error(
      "--scan cudnn cannot run {} in @{}: {}\n"
      "  to fix: use --scan auto or --scan stepwise, which take any cell",
      node, function.name, reason);
}

/// The very value that the scan reads, so that the parameter's gradient reaches it.
Value find_parameter(const Function& function, const Node& scan, std::string_view role) {
  if (!scan.has(role)) throw refusal(function, scan, strf("its tag does not name a {}", role));
  const std::string& name = scan.text(role);
  for (const Node& node : function.body.nodes) {
    if (&node == &scan) break;
    if (node.is(kLoad) && node.text("global") == name) return node.result();
  }
  throw refusal(function, scan, strf("its {}, {}, is not loaded before it", role, name));
}

void check_is_stock(const Function& function, const Scan& scan, const Bindings& dimensions) {
  const Node& node = scan.node();
  if (!node.has("stock")) {
    throw refusal(function, node, "cuDNN has only the stock cells, lstm and gru");
  }
  if (node.has("resets") && scan.steps().evaluate(dimensions) != 1) {
    throw refusal(
        function, node,
        strf("with resets it must have 1 step, not {}", scan.steps().evaluate(dimensions)));
  }
  const size_t sequences = scan.sequence_count() - (node.has("resets") ? 1 : 0);
  if (sequences == 2) throw refusal(function, node, "its rows differ in length");
  if (scan.reverse() || sequences != 1 || scan.emit_count() != 1) {
    throw refusal(function, node, "a layer runs forward over one sequence and emits one value");
  }
}

Values replace_scan(const Function& function, const Scan& scan, Precision precision) {
  Values operands = {scan.sequence(0)};
  for (size_t i = 0; i < scan.carry_count(); ++i) operands.push_back(scan.initial(i));
  for (const char* role : {"weight_ih", "weight_hh", "bias_ih", "bias_hh"}) {
    operands.push_back(find_parameter(function, scan.node(), role));
  }
  const DType dtype = scan.sequence(0).dtype();
  if (precision == Precision::kBF16 && scan.carry(0).shape().back().extent() >= kLeastNarrowed) {
    for (Value& operand : operands) operand = cast(operand, DType::kBF16);
  }
  Values results = create(kCudnnLayer, operands, {{"cell", scan.node().text("stock")}}).results();
  for (Value& result : results) result = cast(result, dtype);
  // A scan gives its final carries first.
  std::ranges::rotate(results, results.begin() + 1);
  if (!std::ranges::equal(results, scan.node().results(), {}, &Value::type, &Value::type)) {
    throw refusal(function, scan.node(), "it emits something other than its hidden state");
  }
  return results;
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
      check_is_stock(function, Scan(node), module.dimensions);
      return replace_scan(function, Scan(node), options.precision);
    });
    eliminate_dead_code(function.body);
  }
}

}  // namespace lmc
