#include "compiler/scan/chunked/chunk_loop.h"

#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/runs.h"
#include "compiler/passes/simplify/eliminate_common_subexpressions.h"

namespace lmc {

ChunkLoop::ChunkLoop(Scan over_steps, int64_t length)
    : steps(over_steps),
      chunks(Scan::create(steps.steps().divided_by(length).value(), steps.reverse())),
      length_(length) {
  chunks.node().notes = {.choice = steps.node().notes.choice, .recomputes = true};
  const InsertionPoint before(chunks.node());
  for (size_t i = 0; i < steps.sequence_count(); ++i) {
    const Shape shape = joined({chunks.steps(), length}, steps.slice(i).shape());
    all_[steps.slice(i)] = chunks.add_sequence(reshape(steps.sequence(i), shape));
  }
}

Values ChunkLoop::emit(const std::function<Values()>& record) {
  const InsertionPoint body(chunks.body());
  Values stacks;
  for (const Value x : record()) stacks.push_back(chunks.add_emit(x));
  merge_equal_nodes(chunks.body());
  return stacks;
}

Value ChunkLoop::matrix(Value x, int64_t columns) {
  const Value rows = broadcast(at_each_step(x), joined({length_}, x.shape()));
  return broadcast(reshape(rows, {length_, x.type().elements()}), {length_, columns});
}

Value ChunkLoop::at_each_step(Value x) {
  if (all_.contains(x)) return all_.at(x);
  if (!steps.body().defines(x)) return x;
  Runs runs{*x.node(), length_, x.node()->operands};
  for (Value& operand : runs.operands) operand = at_each_step(operand);
  return all_[x] = run_all_or_once(runs);
}

}  // namespace lmc
