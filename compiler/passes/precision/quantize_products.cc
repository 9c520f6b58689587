#include "compiler/passes/precision/quantize_products.h"

#include <algorithm>

#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/precision/narrow_products.h"
#include "schema/limits.h"

namespace lmc {
namespace {

bool is_weight(Value value, const Module& module) {
  while (value.node() && is_view(*value.node())) value = value.node()->operand(0);
  const Node* load = value.made_by(kLoad);
  return load && module.global(load->text("global")).kind == Global::Kind::kParameter;
}

void run(Module& module, const CompileOptions& options) {
  if (options.precision == Precision::kInt8) quantize_products(module);
}

const RegisteredPass kPass({
    .name = "quantize-products",
    .summary = "under precision int8, mark the products with weights",
    .run = run,
});

}  // namespace

void quantize_products(Module& module) {
  for (Function& function : module.functions) {
    walk(function.body, [&](Node& node) {
      if (!is_matmul(node)) return;
      const Value b = node.operand(1);
      const Extents sides = b.type().extents();
      if (b.dtype() == DType::kF32 && is_weight(b, module) &&
          std::ranges::min(sides) >= kLeastNarrowed && sides[0] <= kMaxQuantizedDepth) {
        node.notes.is_quantized = true;
      }
    });
  }
}

}  // namespace lmc
