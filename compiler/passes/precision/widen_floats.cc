#include "compiler/passes/precision/widen_floats.h"

#include "compiler/analysis/dataflow.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

void widen(Type& type) {
  if (type.is_float()) type.dtype = DType::kF64;
}

void run(Module& module, const CompileOptions& options) {
  if (options.precision == Precision::kF64) widen_floats(module);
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
