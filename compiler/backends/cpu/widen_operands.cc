#include "compiler/backends/cpu/widen_operands.h"

#include "compiler/analysis/dataflow.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

void widen(Node& node) {
  if (!node.is(kContract) || !is_short_float(node.operand(0).dtype())) return;
  const InsertionPoint before(node);
  for (Value& operand : node.operands) operand = cast(operand, DType::kF32);
}

const RegisteredPass kPass({
    .name = "widen-operands",
    .summary = "cast the 16-bit operands of matmuls to f32",
    .run = widen_operands,
});

}  // namespace

void widen_operands(Module& module, const CompileOptions& /*options*/) {
  for (Function& function : module.functions) walk(function.body, widen);
}

}  // namespace lmc
