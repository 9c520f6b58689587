#include "compiler/passes/memory/split_reductions.h"

#include <algorithm>
#include <optional>

#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"
#include "compiler/passes/pass.h"
#include "support/arithmetic.h"

namespace lmc {
namespace {

/// A tensor, and the axes to reduce.
struct Reduction {
  const OpDef* op;
  Value x;
  Axes axes;

  Value build() const { return create(*op, {x}, {{"axes", axes}}).result(); }
  int64_t extent(int64_t axis) const { return x.shape()[axis].bound(); }
  int64_t elements() const { return x.type().elements().bound(); }
  bool reduces(int64_t axis) const { return std::ranges::binary_search(axes, axis); }

  /// Makes one axis of this one and the next, which must be alike or have an extent of 1.
  void merge_with_next(int64_t axis) {
    const bool is_reduced = reduces(extent(axis) == 1 ? axis + 1 : axis);
    Axes merged;
    for (int64_t other : axes) {
      if (other < axis || other > axis + 1) merged.push_back(other - (other > axis ? 1 : 0));
    }
    if (is_reduced) merged.insert(std::ranges::lower_bound(merged, axis), axis);
    Shape shape = x.shape();
    shape[axis + 1] = shape[axis] * shape[axis + 1];
    shape.erase(shape.begin() + axis);
    x = reshape(x, shape);
    axes = merged;
  }

  bool can_merge_with_next(int64_t axis) const {
    return axis + 1 < x.rank() &&
           (reduces(axis) == reduces(axis + 1) || extent(axis) == 1 || extent(axis + 1) == 1);
  }

  Shape result_shape() const {
    Shape shape;
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (!reduces(axis)) shape.push_back(x.shape()[axis]);
    }
    return shape;
  }

  /// For each result.
  int64_t terms() const {
    int64_t count = 1;
    for (int64_t axis : axes) count *= extent(axis);
    return count;
  }

  /// How many results lie side by side in the tensor: 1 if it is reduced along rows.
  int64_t columns() const {
    int64_t count = 1;
    for (int64_t axis = x.rank(); axis-- > 0;) {
      if (extent(axis) == 1) continue;
      if (reduces(axis)) break;
      count *= extent(axis);
    }
    return count;
  }

  /// The blocks or tasks that it gives work to, if each takes one row or that many columns.
  int64_t workers(int64_t columns_each) const {
    return elements() / terms() / columns() * ceil_div(columns(), columns_each);
  }
};

Value combine(const OpDef& reduction, Value a, Value b) {
  if (&reduction == &kReduceSum) return a + b;
  return &reduction == &kReduceMax ? maximum(a, b) : minimum(a, b);
}

// These two give the number of partial results that each result should have.

int64_t parts_for_blocks(const Reduction& whole) {
  // One block gets through this many elements in about the time that a second launch takes.
  constexpr int64_t kMaxUnsplit = 1 << 14;
  constexpr int64_t kColumnsPerBlock = 32;
  constexpr int64_t kLeastBlocks = 64;
  constexpr int64_t kUsualBlocks = 1024;
  // Blocks that run longer would leave much of the GPU idle while the last ones end.
  constexpr int64_t kMostPerBlock = 1 << 15;
  constexpr int64_t kLeastPerBlock = 1 << 9;
  const int64_t blocks = whole.workers(kColumnsPerBlock);
  if (blocks >= kLeastBlocks || whole.elements() / blocks <= kMaxUnsplit) return 1;
  const int64_t all = std::clamp(whole.elements() / kMostPerBlock, kUsualBlocks, kMaxUnsplit);
  return std::min(all, whole.elements() / kLeastPerBlock) / blocks;
}

int64_t parts_for_threads(const Reduction& whole) {
  constexpr int64_t kEnoughTasks = 16;
  constexpr int64_t kLeastPerTask = 1 << 16;
  constexpr int64_t kColumnsPerTask = 1024;
  constexpr int64_t kLeastTerms = 64;
  // A longer chain of additions would stop growing. Along a row, kLanes run side by side.
  constexpr int64_t kLongestChain = 1 << 14;
  constexpr int64_t kLanes = 16;
  const bool is_along_rows = whole.columns() == 1;
  const int64_t tasks = whole.workers(kColumnsPerTask);
  // A few rows are often a softmax, which is better off as one kernel.
  const bool lacks_tasks = tasks < (is_along_rows ? 4 : kEnoughTasks / 2);
  const int64_t for_work =
      lacks_tasks ? std::min(kEnoughTasks, whole.elements() / kLeastPerTask) / tasks : 1;
  const int64_t for_accuracy =
      ceil_div(whole.terms(), kLongestChain * (is_along_rows ? kLanes : 1));
  return std::min(std::max(for_work, for_accuracy), whole.terms() / kLeastTerms);
}

// A single result, such as a norm, is worth spreading over any number of threads.
int64_t wanted_parts(const Reduction& whole, const Target& target) {
  if (whole.elements() == 0) return 1;
  const bool is_single = whole.terms() == whole.elements();
  return target.has_thread_blocks() || is_single ? parts_for_blocks(whole)
                                                 : parts_for_threads(whole);
}

// The first reduced axis of that length, or else the longest. Axes are merged only as far as is
// needed, since an operand that is broadcast along one of them is slower to index afterwards.
int64_t axis_to_cut(Reduction& whole, int64_t length) {
  for (int64_t axis = 0; axis < whole.x.rank(); ++axis) {
    const auto is_short = [&] { return whole.reduces(axis) && whole.extent(axis) < length; };
    while (is_short() && whole.can_merge_with_next(axis)) whole.merge_with_next(axis);
    if (whole.reduces(axis) && !is_short()) return axis;
  }
  return std::ranges::max(whole.axes, {}, [&](int64_t axis) { return whole.extent(axis); });
}

// A count that leaves no remainder is worth having somewhat fewer.
int64_t count_parts(int64_t length, int64_t wanted) {
  if (length <= 2 * wanted) return length;
  for (int64_t count = wanted; count > 1 && count * 4 >= wanted; --count) {
    if (length % count == 0) return count;
  }
  return std::max<int64_t>(length / ceil_div(length, wanted), 2);
}

std::optional<int64_t> longest_bounded_axis(const Reduction& whole) {
  Axes bounded = whole.axes;
  std::erase_if(bounded, [&](int64_t axis) { return whole.x.shape()[axis].is_static(); });
  if (bounded.empty()) return std::nullopt;
  return std::ranges::max(bounded, {}, [&](int64_t axis) { return whole.extent(axis); });
}

// A bounded axis has no equal parts. It is reduced alone, and the other axes serve as the parts.
bool is_worth_splitting(const Reduction& whole, const Target& target) {
  return wanted_parts(whole, target) > 1 && (whole.axes.size() > 1 || !longest_bounded_axis(whole));
}

Value in_stages(Reduction whole, const Target& target) {
  if (!is_worth_splitting(whole, target)) return whole.build();
  if (const std::optional<int64_t> bounded = longest_bounded_axis(whole)) {
    Axes others;
    for (const int64_t axis : whole.axes) {
      if (axis != *bounded) others.push_back(axis - (axis > *bounded ? 1 : 0));
    }
    return in_stages({whole.op, Reduction{whole.op, whole.x, {*bounded}}.build(), others}, target);
  }
  const int64_t wanted = wanted_parts(whole, target);
  const Shape result = whole.result_shape();
  const int64_t enough = std::max<int64_t>(wanted / 4, 2);
  const int64_t axis = axis_to_cut(whole, enough);
  const int64_t length = whole.extent(axis);
  const int64_t parts = count_parts(length, wanted);
  const int64_t each = length / parts;

  // The parts are results of the first stage. Where they are too few, it is split in turn.
  Reduction first = whole;
  const auto cut = std::ranges::find(first.axes, axis);
  const int64_t axis_of_parts = axis - (cut - first.axes.begin());
  if (each == 1) {
    first.axes.erase(cut);
  } else {
    Shape shape = whole.x.shape();
    shape[axis] = each;
    shape.insert(shape.begin() + axis, parts);
    first.x = reshape(slice(whole.x, axis, 0, parts * each), shape);
    std::for_each(cut, first.axes.end(), [](int64_t& later) { ++later; });
  }
  const Value partial = parts < enough ? in_stages(first, target) : first.build();
  const Value most = reshape(in_stages({whole.op, partial, {axis_of_parts}}, target), result);

  const int64_t rest = length - parts * each;
  if (rest == 0) return most;
  const Reduction last{whole.op, slice(whole.x, axis, parts * each, rest), whole.axes};
  return combine(*whole.op, most, reshape(in_stages(last, target), result));
}

std::optional<Values> split(Node& node, const Target& target) {
  const Node* scan = node.parent()->owner;
  if (!Reducer::of(node) || (scan && has_own_kernel(*scan))) return std::nullopt;
  const Reduction whole{&node.op(), node.operand(0), node.axes("axes")};
  if (!is_worth_splitting(whole, target)) return std::nullopt;
  return Values{in_stages(whole, target)};
}

void run(Module& module, const CompileOptions& options) {
  for (Function& function : module.functions) split_reductions(function, options.target);
}

const RegisteredPass kPass({
    .name = "split-reductions",
    .summary = "reduce a large tensor to a few results in two stages",
    .run = run,
});

}  // namespace

void split_reductions(Function& function, const Target& target) {
  rewrite(function.body, [&](Node& node) { return split(node, target); });
}

}  // namespace lmc
