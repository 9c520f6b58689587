// Ops that address one tensor by the integers in another.
#include <algorithm>
#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/runs.h"

namespace lmc {
namespace {

// Every op here takes what it indexes first, and the indices second.
void require_indexing(const Node& node, size_t operands) {
  require_operands(node, operands);
  if (node.operand(0).rank() == 0) reject(node, "cannot index {}", describe(node.operand(0)));
  const Value indices = node.operand(1);
  if (indices.dtype() != DType::kI32 && indices.dtype() != DType::kI64) {
    reject(node, "indices must be i32 or i64, but got {}", describe(indices));
  }
}

Type rows_type(Value table, Value indices) {
  return {table.dtype(), joined(indices.shape(), without_first(table.shape()))};
}

Types infer_gather(const Node& node) {
  require_indexing(node, 2);
  return {rows_type(node.operand(0), node.operand(1))};
}

Values gather_gradient(const Node& node, const Values& dy) {
  return {scatter_add(zeros(node.operand(0).type()), node.operand(1), dy[0]), Value()};
}

AxisMap gather_axes(const Node& node, size_t operand) {
  const Value indices = node.operand(1);
  if (operand == 1) return keep_axes_from(0, indices);
  AxisMap map = keep_axes_from(indices.rank() - 1, node.operand(0));
  map.front() = {AxisUse::Kind::kIndexed};
  return map;
}

Types infer_pick(const Node& node) {
  require_indexing(node, 2);
  const Value x = node.operand(0);
  const Value indices = node.operand(1);
  if (indices.shape() != without_last(x.shape())) {
    reject(node, "needs one index for each row of {}, but got {}", describe(x), describe(indices));
  }
  return {{x.dtype(), indices.shape()}};
}

// A comparison rather than a scatter, so that it fuses with the rest of a loss's gradient.
Values pick_gradient(const Node& node, const Values& dy) {
  const Shape& shape = node.operand(0).shape();
  const auto along_rows = [&shape](Value per_row) {
    return broadcast(reshape(per_row, joined(per_row.shape(), {1})), shape);
  };
  const Value indices = node.operand(1);
  const Value column = iota({indices.dtype(), shape}, -1);
  const Value picked = equal(column, along_rows(indices));
  return {select(picked, along_rows(dy[0]), 0), Value()};
}

AxisMap pick_axes(const Node& node, size_t operand) {
  AxisMap map = keep_axes_from(0, node.operand(operand));
  if (operand == 0) map.back() = {AxisUse::Kind::kIndexed};
  return map;
}

Types infer_scatter_add(const Node& node) {
  require_indexing(node, 3);
  const Value table = node.operand(0);
  require_number(node, table);
  const Type rows = rows_type(table, node.operand(1));
  if (node.operand(2).type() != rows) {
    reject(node, "{} at {} takes updates of {}, but got {}", describe(table),
           describe(node.operand(1)), rows, describe(node.operand(2)));
  }
  return {table.type()};
}

Values scatter_add_gradient(const Node& node, const Values& dy) {
  return {dy[0], Value(), gather(dy[0], node.operand(1))};
}

// Any update may land in any row.
AxisMap scatter_add_axes(const Node& node, size_t operand) {
  const int64_t ids = operand == 0 ? 1 : node.operand(1).rank();
  AxisMap map = keep_axes_from(1 - ids, node.operand(operand));
  std::fill_n(map.begin(), ids,
              AxisUse{operand == 0 ? AxisUse::Kind::kIndexed : AxisUse::Kind::kReduced});
  return map;
}

}  // namespace

const RegisteredOp kGather({
    .name = "gather",
    .kind = OpKind::kLookup,
    .infer = infer_gather,
    .gradient = gather_gradient,
    .axes = gather_axes,
    .run_all = [](const Runs& runs) { return gather(runs.operands[0], runs.stacked(1)); },
    .linear = Linear::kInAll,
    .control = 1,
});

const RegisteredOp kPick({
    .name = "pick",
    .kind = OpKind::kLookup,
    .infer = infer_pick,
    .gradient = pick_gradient,
    .axes = pick_axes,
    .run_all = [](const Runs& runs) { return pick(runs.stacked(0), runs.stacked(1)); },
    .linear = Linear::kInAll,
    .control = 1,
});

const RegisteredOp kScatterAdd({
    .name = "scatter_add",
    .kind = OpKind::kCommand,
    .infer = infer_scatter_add,
    .gradient = scatter_add_gradient,
    .axes = scatter_add_axes,
    .linear = Linear::kInAll,
    .control = 1,
});

Value gather(Value table, Value indices) { return create(kGather, {table, indices}).result(); }

Value pick(Value x, Value indices) { return create(kPick, {x, indices}).result(); }

Value scatter_add(Value table, Value indices, Value updates) {
  return create(kScatterAdd, {table, indices, updates}).result();
}

}  // namespace lmc
