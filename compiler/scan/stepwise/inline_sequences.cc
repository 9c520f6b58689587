#include "compiler/scan/stepwise/inline_sequences.h"

#include <algorithm>

#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/simplify/simplify.h"

namespace lmc {
namespace {

class Inliner {
 public:
  Inliner(Scan scan, Function& function) : scan_(scan), users_(find_users(function.body)) {}

  void run() {
    const InsertionPoint start(scan_.body(), scan_.body().nodes.begin());
    ValueMap slices;
    for (size_t i = 0, count = scan_.sequence_count(); i < count; ++i) {
      if (can_move(scan_.sequence(i))) slices[scan_.slice(i)] = each_step(scan_.sequence(i));
    }
    replace_uses(scan_.body(), slices);
  }

 private:
  bool can_move(Value value) const {
    const Node* node = value.node();
    return node && node->op().is_elementwise() && users_.at(value).size() == 1 &&
           node->parent() == scan_.node().parent() &&
           std::ranges::all_of(node->operands, [&](Value x) { return is_free(x) || can_move(x); });
  }

  // Whether it is a constant, or in memory anyway.
  bool is_free(Value value) const {
    const Node* node = value.node();
    if (!node || is_opaque(*node) || node->is(kLoad) || node->is(kConstant)) return true;
    if (node->is(kSlice) || node->is(kBroadcast)) return is_free(node->operand(0));
    return std::ranges::any_of(users_.at(value), [](const Node* user) {
      return user && user->is(kScan) && !has_own_kernel(*user);
    });
  }

  Value each_step(Value value) {
    if (!can_move(value)) return scan_.add_sequence(value);
    const Node& node = *value.node();
    Values operands;
    for (Value operand : node.operands) operands.push_back(each_step(operand));
    const Type type{value.dtype(), without_first(value.shape())};
    return create(node.op(), operands, node.attributes, type).result().named(value.name());
  }

  Scan scan_;
  Users users_;
};

const RegisteredPass kPass({
    .name = "inline-sequences",
    .summary = "compute a stepwise scan's elementwise inputs in its body",
    .run = on_each_function<inline_sequences>,
});

}  // namespace

void inline_sequences(Function& function) {
  for (Scan scan : scans_inside_out(function.body)) {
    if (!has_own_kernel(scan.node())) Inliner(scan, function).run();
  }
  simplify(function);
}

}  // namespace lmc
