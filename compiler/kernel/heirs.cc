#include "compiler/kernel/heirs.h"

#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"

namespace lmc {
namespace {

/// What a loop over chunks yields for a stack of its nest. Null for any other value.
Value emit_of_chunk(Value stack) {
  while (stack.made_by(kReshape)) stack = stack.node()->operand(0);
  if (!stack.made_by(kScan) || !is_on_chip(*stack.node())) return {};
  const Scan loop(*stack.node());
  if (stack.index() < loop.carry_count()) return {};
  const Value emit = loop.body().yields[stack.index()];
  return loop.node().notes.saved_as ? emit : emit_of_chunk(emit);
}

}  // namespace

Values find_heirs(Scan nest, Value sequence) {
  const Value state = emit_of_chunk(sequence);
  Values heirs;
  for (const Value result : nest.node().results()) {
    const Value emit = emit_of_chunk(result);
    if (!state || !emit || result.type().elements() != sequence.type().elements() ||
        without_ones(emit.shape()) != state.shape())
      continue;
    if (fed_by_carries(Scan(*emit.region()->owner)).contains(emit)) heirs.push_back(result);
  }
  return heirs;
}

}  // namespace lmc
