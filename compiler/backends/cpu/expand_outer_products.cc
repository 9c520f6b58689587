#include "compiler/backends/cpu/expand_outer_products.h"

#include "compiler/analysis/weights.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

const RegisteredPass kPass({
    .name = "expand-outer-products",
    .summary = "in a scan, write a matmul that sums one term as a multiplication",
    .run = [](Module& module, const CompileOptions& /*options*/) { expand_outer_products(module); },
});

}  // namespace

void expand_outer_products(Module& module) {
  const FixedWeights fixed(module);
  for (Function& function : module.functions) {
    rewrite(function.body, [&](Node& node) -> std::optional<Values> {
      if (!is_matmul(node) || !node.parent()->owner) return std::nullopt;
      const Value w = node.operand(1);
      if (w.shape()[0] != 1 || w.dtype() != node.result().dtype() || !fixed.contains(w))
        return std::nullopt;
      return Values{node.operand(0) * reshape(w, {w.shape()[1]})};
    });
  }
}

}  // namespace lmc
