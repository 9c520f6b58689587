#include "compiler/passes/precision/widen_reductions.h"

#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

std::optional<Values> in_f32(Node& node) {
  if (!Reducer::of(node) || !is_short_float(node.result().dtype())) return std::nullopt;
  const Value wide = create(node.op(), {widened(node.operand(0))}, node.attributes).result();
  return Values{cast(wide, node.result().dtype())};
}

const RegisteredPass kPass({
    .name = "widen-reductions",
    .summary = "reduce 16-bit floats in f32",
    .run = on_each_function<widen_reductions>,
});

}  // namespace

void widen_reductions(Function& function) { rewrite(function.body, in_f32); }

}  // namespace lmc
