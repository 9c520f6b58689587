#include "compiler/passes/simplify/eliminate_common_subexpressions.h"

#include <algorithm>

#include "compiler/analysis/dataflow.h"
#include "compiler/ir/rewrite.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

/// Whether two nodes give the same results from the same operands.
bool same_operation(const Node& a, const Node& b) {
  return a.is(b.op()) && !a.body && same_attributes(a.attributes, b.attributes) &&
         a.notes == b.notes &&
         std::ranges::equal(a.results(), b.results(), {}, &Value::type, &Value::type);
}

/// Two carries that start equal stay so if, taking them as equal, their next values are.
bool stay_equal(const Scan& scan, size_t i, size_t j) {
  std::unordered_map<Value, ValueSet> proven = {{scan.carry(i), {scan.carry(j)}},
                                                {scan.carry(j), {scan.carry(i)}}};
  const std::function<bool(Value, Value)> equal = [&](Value a, Value b) {
    if (a == b || proven[a].contains(b)) return true;
    if (!a.node() || !b.node() || !scan.body().defines(a) || a.index() != b.index() ||
        !same_operation(*a.node(), *b.node()) ||
        !std::ranges::equal(a.node()->operands, b.node()->operands, equal)) {
      return false;
    }
    proven[a].insert(b);
    return true;
  };
  return scan.initial(i) == scan.initial(j) && equal(scan.next(i), scan.next(j));
}

/// Calls `merge(kept, repeat)`, which erases the repeat, wherever `same(kept, repeat)`.
bool merge_repeats(size_t count, const auto& same, const auto& merge) {
  bool changed = false;
  for (size_t repeat = count; repeat-- > 0;) {
    for (size_t kept = 0; kept < repeat; ++kept) {
      if (!same(kept, repeat)) continue;
      merge(kept, repeat);
      changed = true;
      break;
    }
  }
  return changed;
}

bool merge_sequences(Scan scan) {
  return merge_repeats(
      scan.sequence_count(),
      [&](size_t i, size_t j) { return scan.sequence(i) == scan.sequence(j); },
      [&](size_t kept, size_t repeat) {
        replace_uses(scan.body(), {{scan.slice(repeat), scan.slice(kept)}});
        scan.erase_sequence(repeat);
      });
}

bool merge_carries(Scan scan) {
  return merge_repeats(
      scan.carry_count(), [&](size_t i, size_t j) { return stay_equal(scan, i, j); },
      [&](size_t kept, size_t repeat) {
        replace_uses(*scan.node().parent(), {{scan.carry(repeat), scan.carry(kept)},
                                             {scan.final(repeat), scan.final(kept)}});
        scan.erase_carry(repeat);
      });
}

bool merge_emits(Scan scan) {
  return merge_repeats(
      scan.emit_count(), [&](size_t i, size_t j) { return scan.emit(i) == scan.emit(j); },
      [&](size_t kept, size_t repeat) {
        replace_uses(*scan.node().parent(), {{scan.stacked(repeat), scan.stacked(kept)}});
        scan.erase_emit(repeat);
      });
}

void run(Function& function) { eliminate_common_subexpressions(function); }

const RegisteredPass kPass({
    .name = "eliminate-common-subexpressions",
    .summary = "compute each value once",
    .run = on_each_function<run>,
});

}  // namespace

bool merge_equal_nodes(Region& body) {
  std::unordered_map<Value, std::vector<const Node*>> by_first_operand;
  return rewrite(body, [&](Node& node) -> std::optional<Values> {
    if (node.results().empty()) return std::nullopt;
    auto& earlier = by_first_operand[node.operands.empty() ? Value() : node.operand(0)];
    for (const Node* other : earlier) {
      if (other->operands == node.operands && same_operation(*other, node) &&
          other->parent()->defines(node.result())) {
        return other->results();
      }
    }
    earlier.push_back(&node);
    return std::nullopt;
  });
}

bool eliminate_common_subexpressions(Function& function) {
  if (awaits_differentiation(function.body)) return false;
  bool changed = merge_equal_nodes(function.body);
  for (Scan scan : scans_inside_out(function.body)) {
    changed |= merge_sequences(scan);
    changed |= merge_carries(scan);
    changed |= merge_emits(scan);
  }
  return changed;
}

}  // namespace lmc
