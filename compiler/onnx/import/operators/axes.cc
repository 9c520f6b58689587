#include "compiler/onnx/import/operators/axes.h"

#include "compiler/analysis/verify.h"
#include "compiler/ops/ops.h"
#include "support/error.h"

namespace lmc::onnx {

int64_t resolve_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) throw Error("there is no axis {} among {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Integers mark_axes(const Operation& op, const Integers& axes, int64_t rank) {
  if (rank > kMaxRank) throw Error("its result has more than {} axes", kMaxRank);
  if (std::ssize(axes) > rank) throw Error("it names {} axes of {}", axes.size(), rank);
  Integers marks(rank);
  Integer marked = 0;
  for (int64_t axis = 0; axis < rank; ++axis) {
    for (const Integer& named : axes) {
      marks[axis] = maximum(marks[axis], equal(named, axis) + equal(named, axis - rank));
    }
    marked = marked + marks[axis];
  }
  op.require(equal(marked, std::ssize(axes)), "the axes must be distinct and in range");
  // With all of them named, the order is of no account.
  return std::ssize(axes) == rank ? Integers(rank, 1) : marks;
}

Integers unmarked(const Integers& extents, const Integers& marks, int64_t count) {
  Integers kept(count, 1);
  Integer place = 0;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    for (int64_t i = 0; i < count; ++i) {
      kept[i] = select(!marks[axis] * equal(place, i), extents[axis], kept[i]);
    }
    place = place + !marks[axis];
  }
  return kept;
}

Value move_axis(Value x, int64_t from, int64_t to) {
  Axes order;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (axis != from) order.push_back(axis);
  }
  order.insert(order.begin() + to, from);
  return transpose(x, order);
}

}  // namespace lmc::onnx
