#include "compiler/passes/precision/widen_floats.h"

#include "compiler/analysis/dataflow.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

void widen(Type& type) {
  if (type.is_float()) type.dtype = DType::kF64;
}

void widen_operands(Node& node) {
  if (!node.is(kContract) || !is_short_float(node.operand(0).dtype())) return;
  const InsertionPoint before(node);
  for (Value& operand : node.operands) operand = cast(operand, DType::kF32);
}

void run(Module& module, const CompileOptions& options) {
  if (options.precision == Precision::kF64) widen_floats(module);
  if (options.target.is_cuda()) return;
  for (Function& function : module.functions) walk(function.body, widen_operands);
}

const RegisteredPass kPass({
    .name = "widen-floats",
    .summary = "under precision f64, make every float tensor f64",
    .run = run,
});

}  // namespace

void widen_floats(Module& module) {
  for (Global& global : module.globals) widen(global.type);
  for (Function& function : module.functions) {
    for (Value value : all_values(function.body)) widen(value.definition()->type);
  }
}

}  // namespace lmc
