#include "compiler/scan/stepwise/join_products.h"

#include <algorithm>

#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/dead_code.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/analysis/weights.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

// With fewer, each step would wait for twice the weights.
constexpr int64_t kLeastRows = 512;
// A smaller result does not repay the kernel that joins the operands.
constexpr int64_t kLeastElements = 1 << 19;

int64_t depth_of(const Node& product) { return product.operand(1).shape()[0].bound(); }

// Transposed weights stay so, since products read them best along their rows.
Value join_weights(Value w, Value r) {
  if (!w.made_by(kTranspose) || !r.made_by(kTranspose)) return concat({w, r}, 0);
  return transpose(concat({w.node()->operand(0), r.node()->operand(0)}, 1));
}

class Joiner {
 public:
  Joiner(Scan scan, Function& function, const FixedWeights& fixed)
      : scan_(scan), fixed_(fixed), users_(find_users(function.body)) {}

  /// Joins one pair, if there is one.
  bool run() {
    for (size_t i = 0; i < scan_.sequence_count(); ++i) {
      const Value slice = scan_.slice(i);
      if (!is_worth_joining(slice) || !is_weight_product(scan_.sequence(i))) continue;
      const Node& hoisted = *scan_.sequence(i).node();
      Node* inner = product_added_to(slice);
      if (!inner || inner->operand(1).dtype() != hoisted.operand(1).dtype()) continue;
      // Each step copies the operands, so they must be narrower than the result.
      if (depth_of(hoisted) + depth_of(*inner) > slice.shape()[1].bound()) continue;
      join(slice, hoisted, *inner);
      return true;
    }
    return false;
  }

 private:
  static bool is_worth_joining(Value result) {
    return result.rank() == 2 && result.shape()[0].bound() >= kLeastRows &&
           result.type().elements().bound() >= kLeastElements;
  }

  bool is_weight_product(Value value) const {
    const Node* node = matmul_of(value);
    return node && users_.at(value).size() == 1 && is_short_float(node->operand(1).dtype()) &&
           fixed_.contains(node->operand(1)) && !scan_.body().defines(node->operand(1));
  }

  // The addition that is the value's only use, or null.
  Node* sum_after(Value term) const {
    const auto found = users_.find(term);
    Node* user = found != users_.end() && found->second.size() == 1 ? found->second[0] : nullptr;
    return user && user->is(kAdd) && user->parent() == &scan_.body() ? user : nullptr;
  }

  Value total_of(Value term) const {
    while (const Node* sum = sum_after(term)) term = sum->result();
    return term;
  }

  Node* product_added_to(Value term) const {
    for (Node& node : scan_.body().nodes) {
      if (is_matmul(node) && is_weight_product(node.result()) &&
          total_of(node.result()) == total_of(term))
        return &node;
    }
    return nullptr;
  }

  void join(Value term, const Node& hoisted, Node& inner) {
    const InsertionPoint before(scan_.node());
    const Value weights = join_weights(hoisted.operand(1), inner.operand(1));
    const InsertionPoint point(inner);
    inner.operands = {concat({scan_.add_sequence(hoisted.operand(0)), inner.operand(0)}), weights};
    const Node& sum = *sum_after(term);
    replace_uses(scan_.body(), {{sum.result(), sum.operand(sum.operand(0) == term ? 1 : 0)}});
  }

  Scan scan_;
  const FixedWeights& fixed_;
  Users users_;
};

const RegisteredPass kPass({
    .name = "join-products",
    .summary = "make one product of two that a stepwise scan of many rows adds",
    .run = join_products,
});

}  // namespace

void join_products(Module& module, const CompileOptions& options) {
  if (!options.target.is_cuda()) return;
  const FixedWeights fixed(module);
  for (Function& function : module.functions) {
    eliminate_dead_code(function.body);
    for (Node& node : function.body.nodes) {
      if (!node.is(kScan) || has_own_kernel(node)) continue;
      while (Joiner(Scan(node), function, fixed).run()) eliminate_dead_code(function.body);
    }
  }
}

}  // namespace lmc
