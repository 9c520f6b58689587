#include "compiler/analysis/all_steps.h"

#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"

namespace lmc {
namespace {

/// The attributes of the same op on operands that have one more axis in front.
Attributes with_axes_shifted(const Node& node) {
  Attributes attributes = node.attributes;
  if (node.has("axis")) attributes["axis"] = node.integer("axis") + 1;
  for (const char* name : {"axes", "permutation"}) {
    if (!node.has(name)) continue;
    for (int64_t& axis : std::get<Axes>(attributes[name])) ++axis;
  }
  if (node.is(kTranspose)) {
    Axes& permutation = std::get<Axes>(attributes["permutation"]);
    permutation.insert(permutation.begin(), 0);
  }
  return attributes;
}

/// A broadcast aligns trailing axes, so the axes that it adds must go in behind the steps.
Value broadcast_each_step(Value stacked, const Shape& shape) {
  Shape aligned = stacked.shape();
  aligned.insert(aligned.begin() + 1, shape.size() - aligned.size(), 1);
  return broadcast(reshape(stacked, aligned), shape);
}

/// w x[t] is the transpose of x[t]' w', which has the steps among its rows.
Value multiply_from_the_left(Value w, Value stacked) {
  const Axes each_step = {0, 2, 1};
  const Value rows = transpose(stacked, each_step);
  return transpose(matmul(rows, transpose(w)), each_step);
}

}  // namespace

bool can_run_over_all_steps(const Scan& scan, const Node& node) {
  const auto is_invariant = [&](size_t i) { return !scan.body().defines(node.operand(i)); };
  if (node.is(kMatmul)) return is_invariant(1) || (is_invariant(0) && node.operand(0).rank() == 2);
  if (node.is(kGather)) return is_invariant(0);
  for (const OpDef* op : {&kReshape, &kTranspose, &kBroadcast, &kSlice, &kConcat, &kPad,
                          &kReduceSum, &kReduceMax, &kReduceMin, &kPick}) {
    if (node.is(*op)) return true;
  }
  return node.op().is_elementwise();
}

Value over_all_steps(const Scan& scan, const Node& node,
                     const std::function<Value(Value)>& stacked) {
  const auto operand = [&](size_t i) {
    const Value value = node.operand(i);
    return scan.body().defines(value) ? stacked(value) : repeat_for_all_steps(scan, value);
  };
  const Type type{node.result().dtype(), joined({scan.steps()}, node.result().shape())};

  if (node.is(kMatmul) && scan.body().defines(node.operand(1))) {
    return multiply_from_the_left(node.operand(0), operand(1));
  }
  if (node.is(kMatmul)) return matmul(operand(0), node.operand(1));
  if (node.is(kGather)) return gather(node.operand(0), operand(1));
  if (node.is(kBroadcast)) return broadcast_each_step(operand(0), type.shape);

  Values operands;
  for (size_t i = 0; i < node.operands.size(); ++i) operands.push_back(operand(i));
  return create(node.op(), operands, with_axes_shifted(node), type).result();
}

Value repeat_for_all_steps(const Scan& scan, Value invariant) {
  return broadcast(invariant, joined({scan.steps()}, invariant.shape()));
}

}  // namespace lmc
