#include "compiler/passes/simplify/fold_constants.h"

#include <algorithm>

#include "compiler/analysis/all_steps.h"
#include "compiler/analysis/constants.h"
#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/analysis/signed_zeros.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/simplify/fold_movement.h"

namespace lmc {
namespace {

// Each rule returns the node's replacement, or null.

/// The number in every element of the result, if every operand is a constant.
std::optional<double> evaluate(const Node& node) {
  std::vector<double> numbers;
  for (Value operand : node.operands) {
    const std::optional<double> number = constant_value(operand);
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  if (node.op().fold) return node.op().fold(numbers);
  if (is_view(node)) return numbers[0];
  if (const auto reducer = Reducer::of(node); reducer && !node.is(kReduceSum))
    return node.operand(0).type().elements() == 0 ? reducer->identity : numbers[0];
  if (node.is(kPad) && same_bits(numbers[0], 0)) return 0;
  if (node.is(kReduceSum)) {
    Dim count = 1;
    for (int64_t axis : node.axes("axes")) count = count * node.operand(0).shape()[axis];
    // A sum starts from 0.0, so it is never -0.0.
    if (count.is_static()) return 0.0 + numbers[0] * static_cast<double>(count.extent());
  }
  return std::nullopt;
}

Value fold_to_constant(const Node& node) {
  std::optional<double> number = evaluate(node);
  if (number) number = convert(*number, node.result().dtype());
  return number ? constant(*number, node.result().type()) : Value();
}

/// The operand beside the neutral element, which may come first only if the op commutes.
Value beside(const Node& node, double neutral, bool commutes) {
  if (constant_value(node.operand(1)) == neutral) return node.operand(0);
  if (commutes && constant_value(node.operand(0)) == neutral) return node.operand(1);
  return {};
}

Value fold_cast(const Node& node) {
  const Value x = node.operand(0);
  if (x.type() == node.result().type()) return x;
  const Node* inner = x.made_by(kCast);
  if (!inner) return {};
  const Value source = inner->operand(0);
  const bool is_exact = widens_exactly(source.dtype(), x.dtype());
  return is_exact ? cast(source, node.result().dtype()) : Value();
}

/// Whether the node adds 0.0, which is neutral except that it turns -0.0 into 0.0.
bool adds_zero(const Node& node) {
  const auto holds = [&](size_t operand, double zero) {
    const std::optional<double> number = constant_value(node.operand(operand));
    return number && same_bits(*number, zero);
  };
  if (node.is(kAdd)) return holds(0, 0.0) || holds(1, 0.0);
  return node.is(kReduceSum) || (node.is(kSubtract) && holds(1, -0.0));
}

Value fold_identity(const Node& node, const ValueSet& telling_zeros) {
  if (adds_zero(node) && telling_zeros.contains(node.result())) return {};
  if (node.is(kAdd)) return beside(node, 0, /*commutes=*/true);
  if (node.is(kSubtract)) return beside(node, 0, /*commutes=*/false);
  if (node.is(kMultiply)) return beside(node, 1, /*commutes=*/true);
  if (node.is(kDivide)) return beside(node, 1, /*commutes=*/false);
  if (node.is(kCast)) return fold_cast(node);
  // This must not reach g++ 12, whose vectoriser gets `x == max(x, LOWEST)` wrong.
  if (Reducer::of(node) && node.operand(0).type().elements() == node.result().type().elements())
    return reshape(node.operand(0), node.result().shape());
  if (node.is(kNegate)) {
    if (const Node* inner = node.operand(0).made_by(kNegate)) return inner->operand(0);
  }
  if (node.is(kSelect)) {
    if (const auto condition = constant_value(node.operand(0))) {
      return node.operand(*condition != 0 ? 1 : 2);
    }
  }
  return {};
}

bool fold_nodes(Region& body) {
  const ValueSet telling_zeros = values_with_telling_zeros(body);
  return rewrite(body, [&](Node& node) -> std::optional<Values> {
    if (const Value folded = fold_to_constant(node)) return Values{folded};
    if (const Value folded = fold_identity(node, telling_zeros)) return Values{folded};
    if (const Value folded = fold_movement(node)) return Values{folded};
    return std::nullopt;
  });
}

/// (a' b)' is b' a: the gradient of a weight that is used transposed, in the weight's own layout. A
/// thread block reads its matrices either way, so there it holds for any sum of products.
bool fold_transposed_products(Region& body) {
  const Users users = find_users(body);
  const auto is_turned = [](Value x) {
    return x.made_by(kTranspose) && x.node()->axes("permutation") == Axes{1, 0};
  };
  const std::function<bool(Value, const Node&)> folds = [&](Value x, const Node& user) {
    const auto uses = users.find(x);
    if (x.region() != user.parent() || uses == users.end() || uses->second.size() != 1 ||
        uses->second[0] != &user)
      return false;
    const bool is_in_block = x.region()->owner && is_on_chip(*x.region()->owner);
    if (matmul_of(x)) return is_in_block || is_turned(x.node()->operand(0));
    return is_in_block && x.made_by(kAdd) &&
           std::ranges::all_of(x.node()->operands, [&](Value y) { return folds(y, *x.node()); });
  };
  const std::function<Value(Value)> turned = [&](Value x) {
    const Value a = x.node()->operand(0);
    const Value b = x.node()->operand(1);
    if (!matmul_of(x)) return turned(a) + turned(b);
    return matmul(transpose(b), is_turned(a) ? a.node()->operand(0) : transpose(a));
  };
  return rewrite(body, [&](Node& node) -> std::optional<Values> {
    if (!node.is(kTranspose) || !is_turned(node.result()) || !folds(node.operand(0), node))
      return std::nullopt;
    return Values{turned(node.operand(0))};
  });
}

bool fold_fixed_carries(Scan scan) {
  const size_t before = scan.carry_count();
  for (size_t i = before; i-- > 0;) {
    const Value initial = scan.initial(i);
    if (scan.next(i) != scan.carry(i) && scan.next(i) != initial) continue;
    replace_uses(*scan.node().parent(), {{scan.carry(i), initial}, {scan.final(i), initial}});
    scan.erase_carry(i);
  }
  return scan.carry_count() != before;
}

bool fold_constant_sequences(Scan scan) {
  const size_t before = scan.sequence_count();
  for (size_t i = before; i-- > 0;) {
    const std::optional<double> number = constant_value(scan.sequence(i));
    if (!number) continue;
    replace_uses(scan.body(), {{scan.slice(i), constant(*number, scan.slice(i).type())}});
    scan.erase_sequence(i);
  }
  return scan.sequence_count() != before;
}

/// Emits that the loop does not compute: a sequence's slice, or a value from outside.
bool fold_known_emits(Scan scan) {
  const size_t before = scan.emit_count();
  for (size_t i = before; i-- > 0;) {
    Value stacked = sequence_of(scan, scan.emit(i));
    if (!scan.body().defines(scan.emit(i))) stacked = repeat_for_all_steps(scan, scan.emit(i));
    if (!stacked) continue;
    replace_uses(*scan.node().parent(), {{scan.stacked(i), stacked}});
    scan.erase_emit(i);
  }
  return scan.emit_count() != before;
}

void run(Function& function) { fold_constants(function); }

const RegisteredPass kPass({
    .name = "fold-constants",
    .summary = "compute constants and apply algebraic identities",
    .run = on_each_function<run>,
});

}  // namespace

bool fold_constants(Function& function) {
  if (awaits_differentiation(function.body)) return false;
  bool changed = false;
  while (fold_nodes(function.body)) changed = true;
  changed |= fold_transposed_products(function.body);
  for (Scan scan : scans_inside_out(function.body)) {
    const InsertionPoint before(scan.node());
    changed |= fold_fixed_carries(scan);
    changed |= fold_constant_sequences(scan);
    changed |= fold_known_emits(scan);
  }
  return changed;
}

}  // namespace lmc
