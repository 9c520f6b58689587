#include "compiler/scan/stepwise/recompute_residuals.h"

#include <algorithm>

#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/dead_code.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

// Of the ops between a value and those that it follows from. It bounds the search and the work.
constexpr int kMostDepth = 6;

/// The value in its scan's body that the sequence stacks, or null.
Value emit_behind(Value sequence) {
  Node* node = sequence.made_by(kScan);
  if (!node || sequence.index() < Scan(*node).carry_count()) return {};
  return node->body->yields[sequence.index()];
}

class Recomputer {
 public:
  explicit Recomputer(Scan reader) : reader_(reader) {
    for (size_t i = 0; i < reader.sequence_count(); ++i) {
      if (const Value emit = emit_behind(reader.sequence(i))) slices_[emit] = reader.slice(i);
    }
  }

  void run() {
    for (size_t i = 0; i < reader_.sequence_count(); ++i) {
      const Value emit = emit_behind(reader_.sequence(i));
      if (!emit || !can_compute(emit, kMostDepth)) continue;
      slices_.erase(emit);
      const InsertionPoint start(reader_.body(), reader_.body().nodes.begin());
      ValueMap known = slices_;
      replace_uses(reader_.body(), {{reader_.slice(i), compute(emit, known)}});
    }
  }

 private:
  bool is_at_hand(Value value, const Region* body) const {
    return slices_.contains(value) || !body->defines(value);
  }

  bool can_compute(Value value, int depth) const {
    const Node* node = value.node();
    return node && node->op().is_elementwise() && depth > 0 &&
           std::ranges::all_of(node->operands, [&](Value x) {
             return is_at_hand(x, node->parent()) || can_compute(x, depth - 1);
           });
  }

  Value compute(Value value, ValueMap& known) const {
    const Node& node = *value.node();
    for (Value operand : node.operands) {
      if (!known.contains(operand) && !is_at_hand(operand, node.parent())) compute(operand, known);
    }
    return clone(node, known).result();
  }

  Scan reader_;
  ValueMap slices_;  // the reader's, by the emitted value
};

void run(Module& module, const CompileOptions& options) {
  for (Function& function : module.functions) recompute_residuals(function, options);
}

const RegisteredPass kPass({
    .name = "recompute-residuals",
    .summary = "have a stepwise scan compute a saved value from other saved values",
    .run = run,
});

}  // namespace

void recompute_residuals(Function& function, const CompileOptions& options) {
  if (!options.target.is_cuda()) return;
  for (Node& node : function.body.nodes) {
    if (node.is(kScan) && !is_on_chip(node) && (!has_own_kernel(node) || !options.later.empty()))
      Recomputer(Scan(node)).run();
  }
  eliminate_dead_code(function.body);
}

}  // namespace lmc
