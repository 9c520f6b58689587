#include "compiler/scan/local/tasks.h"

#include <algorithm>

#include "compiler/analysis/dataflow.h"
#include "compiler/kernel/memory.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"

namespace lmc {
namespace {

int64_t elements_of(const Type& type) { return type.elements().bound(); }

// A carry that never meets the state may be cut beside it, along any axis of that extent.
void cut_other_carries(Scan scan, const std::vector<Cut>& earlier, Cut& cut) {
  const auto is_cut = [&](const auto& place) { return cut.places.contains(place.first); };
  for (size_t i = 0; i < scan.carry_count(); ++i) {
    const Value carry = scan.carry(i);
    for (int64_t axis = 0; axis < carry.rank() && !cut.places.contains(carry); ++axis) {
      const auto is_taken = [&](const Cut& other) {
        return other.places.contains(carry) && other.places.at(carry) == axis;
      };
      if (carry.shape()[axis] != cut.extent || std::ranges::any_of(earlier, is_taken)) continue;
      std::optional<AxisFollower::Places> more = AxisFollower(scan, carry, axis).find_cuts();
      if (more && std::ranges::none_of(*more, is_cut)) cut.places.merge(*more);
    }
  }
}

/// A whole tensor is its parts after a reshape and a transpose.
struct Arrangement {
  Shape split;
  Axes order;  ///< an axis for each cut, and then those of a part
  Shape part;
};

Arrangement arrange(const std::vector<Cut>& cuts, const Shape& whole, Value like) {
  Arrangement result{.order = Axes(cuts.size()), .part = whole};
  const auto add_axis = [&](const Dim& extent) {
    result.split.push_back(extent);
    return std::ssize(result.split) - 1;
  };
  for (size_t i = 0; i < cuts.size(); ++i) {
    if (!cuts[i].places.contains(like)) result.order[i] = add_axis(1);
  }
  const int64_t leading = std::ssize(whole) - like.rank();
  for (int64_t axis = 0; axis < std::ssize(whole); ++axis) {
    for (size_t i = 0; i < cuts.size(); ++i) {
      const auto place = cuts[i].places.find(like);
      if (place == cuts[i].places.end() || leading + place->second != axis) continue;
      result.order[i] = add_axis(cuts[i].count());
      result.part[axis] = cuts[i].block;
    }
    result.order.push_back(add_axis(result.part[axis]));
  }
  return result;
}

}  // namespace

Value largest_state(Scan scan) {
  const ValueSet fed = fed_by_carries(scan);
  Value largest;
  for (const Value value : all_values(scan.body())) {
    if (fed.contains(value) &&
        (!largest || elements_of(value.type()) > elements_of(largest.type())))
      largest = value;
  }
  return largest;
}

std::vector<Cut> find_cuts(Scan scan) {
  std::vector<Cut> cuts;
  const Value state = largest_state(scan);
  for (int64_t axis = 0; state && axis < state.rank(); ++axis) {
    if (state.shape()[axis] == 1) continue;
    std::optional<AxisFollower::Places> places = AxisFollower(scan, state, axis).find_cuts();
    if (!places) continue;
    Cut cut{std::move(*places), state.shape()[axis]};
    cut_other_carries(scan, cuts, cut);
    cuts.push_back(std::move(cut));
  }
  return cuts;
}

Shape Tasks::counts() const {
  Shape counts;
  for (const Cut& cut : cuts) counts.push_back(cut.count());
  return counts;
}

Dim Tasks::count() const { return product(counts()); }

Type Tasks::part_type(Value value) const {
  return {value.dtype(), arrange(cuts, value.shape(), value).part};
}

Value Tasks::divide(Value whole, Value like) const {
  const auto [split, order, part] = arrange(cuts, whole.shape(), like);
  return broadcast(transpose(reshape(whole, split), order), joined(counts(), part));
}

Value Tasks::join(Value parts, Value like, const Shape& whole) const {
  const auto [split, order, part] = arrange(cuts, whole, like);
  Value by_cuts = reshape(parts, joined(counts(), part));
  for (int64_t axis = 0; axis < std::ssize(cuts); ++axis)
    by_cuts = slice(by_cuts, axis, 0, split[order[axis]]);
  return reshape(transpose(by_cuts, inverted(order)), whole);
}

}  // namespace lmc
