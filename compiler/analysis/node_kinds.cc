#include "compiler/analysis/node_kinds.h"

#include <algorithm>

#include "compiler/ir/op_def.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"

namespace lmc {

std::optional<Reducer> Reducer::of(const Node& node) {
  const auto [combine, identity] = node.op().reduction;
  if (!combine) return std::nullopt;
  return Reducer{combine->formula(node.result().dtype()), identity};
}

bool is_view(const Node& node) { return node.op().kind == OpKind::kView; }

Value base_of(Value value) {
  while (value.node() && is_view(*value.node())) value = value.node()->operand(0);
  return value;
}

bool is_product(const Node& node) { return node.op().kind == OpKind::kContraction; }

bool is_long_sum(const Node& node) {
  constexpr int64_t kLeastTerms = 8;
  return node.is(kReduceSum) && node.operand(0).type().elements().bound() >=
                                    kLeastTerms * node.result().type().elements().bound();
}

bool changes_only_ones(const Node& node) {
  return node.is(kReshape) &&
         without_ones(node.operand(0).shape()) == without_ones(node.result().shape());
}

bool only_rearranges(const Node& node) { return is_view(node) || node.op().kind == OpKind::kJoin; }

bool is_opaque(const Node& node) {
  return node.op().kind == OpKind::kCommand ||
         (is_product(node) && node.operand(0).type().elements() != 0);
}

bool has_own_kernel(const Node& scan) {
  return scan.notes.choice && scan.notes.choice->strategy != ScanChoice::kStepwise &&
         (!is_local(scan) || is_on_chip(scan));
}

bool is_local(const Node& scan) {
  return scan.notes.choice && scan.notes.choice->strategy == ScanChoice::kLocal;
}

bool is_on_chip(const Node& scan) { return scan.notes.choice && scan.notes.choice->threads; }

bool sums_few_parts(const Node& node) {
  if (!node.is(kReduceSum) || node.parent()->owner || is_long_sum(node)) return false;
  Value parts = base_of(node.operand(0));
  while (parts.made_by(kCast)) parts = base_of(parts.node()->operand(0));
  const auto is_fixed = [&](int64_t axis) { return node.operand(0).shape()[axis].is_static(); };
  return parts.made_by(kScan) && is_on_chip(*parts.node()) &&
         std::ranges::all_of(node.axes("axes"), is_fixed);
}

bool keeps_its_work(const Node& scan) { return is_local(scan) || scan.notes.recomputes; }

}  // namespace lmc
