#include "compiler/analysis/bounded_shapes.h"

#include <algorithm>

#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/bounds.h"
#include "compiler/ir/origin.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"

namespace lmc {
namespace {

bool always_fits(const Node& node) {
  if (!only_rearranges(node)) return true;
  const Type& from = node.operand(0).type();
  const Type& to = node.result().type();
  if (node.is(kReshape)) return from.elements() == to.elements();
  if (node.is(kPad)) return std::ranges::equal(from.shape, to.shape, is_surely_at_most);
  if (!node.is(kSlice)) return true;
  const int64_t axis = node.integer("axis");
  const Dim start = node.dim("start");
  return is_surely_at_most(0, start) && is_surely_at_most(start + to.shape[axis], from.shape[axis]);
}

}  // namespace

void check_bounded_shapes(Function& function) {
  for (Value value : all_values(function.body)) {
    if (!std::ranges::all_of(value.shape(), [](const Dim& x) { return is_surely_at_most(0, x); }))
      throw NeedsFixedShape("{} ({}) may have a negative extent", value, value.type());
  }
  walk(function.body, [](const Node& node) {
    if (!always_fits(node)) {
      throw NeedsFixedShape("{} may not fit {} in every call", as_written(node),
                            node.operand(0).type());
    }
    if (node.is(kScan)) require_elements({node.dim("steps")}, as_written(node));
    if (only_rearranges(node) || node.op().is_elementwise()) return;
    for (Value input : inputs(node)) require_elements(input.shape(), as_written(node));
  });
}

}  // namespace lmc
