#include "compiler/passes/memory/sparsify_updates.h"

#include <algorithm>

#include "compiler/analysis/constants.h"
#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/dead_code.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

// Merging compares every pair of ids. That is cheap for a few, and else must be weighed against the
// elements that it spares.
constexpr int64_t kFewIds = 4096;
constexpr int64_t kPairsPerElement = 4;

bool is_worth_keeping_sparse(const Node& node) {
  if (!node.is(kScatterAdd) || !is_zero(node.operand(0))) return false;
  const Dim all_ids = node.operand(1).type().elements();
  const Dim rows = node.result().shape()[0];
  if (!all_ids.is_static() || !rows.is_static() || all_ids.extent() >= rows.extent()) return false;
  const int64_t ids = all_ids.extent();
  const Dim spared = node.result().type().elements() - node.operand(2).type().elements();
  return ids <= kFewIds ||
         (spared.is_static() && ids <= kPairsPerElement * (spared.extent() / ids));
}

bool is_uniform(Value value) {
  const Node* repeated = value.made_by(kBroadcast);
  return constant_value(value) || (repeated && repeated->operand(0).rank() == 0);
}

/// A uniform value in another shape.
Value resize_uniform(Value value, const Shape& shape) {
  if (const auto number = constant_value(value)) return constant(*number, {value.dtype(), shape});
  return broadcast(value.node()->operand(0), shape);
}

/// Sums the rows of each id into the first of them.
Value merge_repeats(Value ids, Value rows) {
  const Dim n = ids.shape()[0];
  const Value same = equal(reshape(ids, {n, 1}), ids);
  const Value position = iota({DType::kI32, {n, n}}, 1);
  const Value first = min(select(same, position, static_cast<double>(n.extent())), {1});
  return scatter_add(zeros(rows.type()), first, rows);
}

/// A scatter into zeros, and the values computed from it that are zero in the same rows.
class SparseTable {
 public:
  explicit SparseTable(Node& scatter) : scatter_(scatter), sparse_{scatter.result()} {}

  /// Returns whether every use can do with the rows alone.
  bool find_uses() {
    Region& region = *scatter_.parent();
    for (Node& node : region.nodes) {
      if (!any_sparse(inputs(node))) continue;
      if (keeps_zeros(node)) {
        sparse_.insert(node.result());
      } else if (!sums_all(node) && !updates_table(node)) {
        return false;
      }
      uses_.push_back(&node);
    }
    return !any_sparse(region.yields);
  }

  void use_rows() {
    const InsertionPoint point(scatter_);
    Shape shape = scatter_.result().shape();
    shape[0] = scatter_.operand(1).type().elements();
    ids_ = reshape(scatter_.operand(1), {shape[0]});
    rows_[scatter_.result()] = merge_repeats(ids_, reshape(scatter_.operand(2), shape));

    ValueMap replacements;
    for (Node* node : uses_) {
      const InsertionPoint before(*node);
      const Value result = node->result();
      (is_sparse(result) ? rows_ : replacements)[result] =
          on_rows(*node, shape).named(result.name());
    }
    replace_uses(*scatter_.parent(), replacements);
  }

 private:
  bool is_sparse(Value value) const { return sparse_.contains(value); }
  bool any_sparse(const Values& values) const {
    return std::ranges::any_of(values, [&](Value value) { return is_sparse(value); });
  }

  bool keeps_zeros(const Node& node) const {
    if (!node.op().fold) return false;
    std::vector<double> numbers;
    for (Value operand : node.operands) {
      if (!is_sparse(operand) && !is_uniform(operand)) return false;
      if (const auto number = is_sparse(operand) ? 0.0 : constant_value(operand)) {
        numbers.push_back(*number);
      }
    }
    if (numbers.size() == node.operands.size()) return node.op().fold(numbers) == 0;
    return node.is(kMultiply) || (node.is(kDivide) && is_sparse(node.operand(0)));
  }

  static bool sums_all(const Node& node) {
    return node.is(kReduceSum) && node.result().rank() == 0;
  }

  bool updates_table(const Node& node) const {
    return node.is(kAdd) || (node.is(kSubtract) && !is_sparse(node.operand(0)));
  }

  Value on_rows(const Node& node, const Shape& shape) const {
    if (is_sparse(node.result())) {
      Values operands;
      for (Value x : node.operands) {
        operands.push_back(is_sparse(x) ? rows_.at(x) : resize_uniform(x, shape));
      }
      return create(node.op(), operands, node.attributes, Type{node.result().dtype(), shape})
          .result();
    }
    if (sums_all(node)) return sum(rows_.at(node.operand(0)));
    const size_t update = is_sparse(node.operand(1)) ? 1 : 0;
    const Value rows = rows_.at(node.operand(update));
    return scatter_add(node.operand(1 - update), ids_, node.is(kSubtract) ? -rows : rows);
  }

  Node& scatter_;
  ValueSet sparse_;
  std::vector<Node*> uses_;
  Value ids_;
  ValueMap rows_;
};

const RegisteredPass kPass({
    .name = "sparsify-updates",
    .summary = "keep a table's gradient as the rows that were looked up",
    .run = on_each_function<sparsify_updates>,
});

}  // namespace

void sparsify_updates(Function& function) {
  if (awaits_differentiation(function.body)) return;
  std::vector<Node*> scatters;
  for (Node& node : function.body.nodes) {
    if (is_worth_keeping_sparse(node)) scatters.push_back(&node);
  }
  for (Node* scatter : scatters) {
    SparseTable table(*scatter);
    if (table.find_uses()) table.use_rows();
  }
  eliminate_dead_code(function.body);
}

}  // namespace lmc
