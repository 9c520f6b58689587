#include "compiler/scan/local/tasks.h"

#include <algorithm>

#include "compiler/analysis/dataflow.h"
#include "compiler/kernel/memory.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"

namespace lmc {
namespace {

// A step of the gradient has about three such values in use.
constexpr int64_t kMostElements = 4096;
// A smaller state is cut for the threads' sake, while a step still has enough work.
constexpr int64_t kEnoughTasks = 16;
constexpr int64_t kLeastElements = 1024;
// A cut across rows leaves them whole vectors.
constexpr int64_t kShortestRow = 64;

int64_t elements_of(const Type& type) { return type.elements().bound(); }

/// The largest that divides the extent and is no more than `most`.
int64_t block_of(const Dim& extent, int64_t most) {
  int64_t block = extent.is_static() ? std::max<int64_t>(most, 1) : 1;
  while (!extent.divided_by(block)) --block;
  return block;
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

Tasks::Tasks(Scan scan) : scan_(scan) {
  const Value state = largest_state(scan);
  if (!state) return;
  const int64_t wanted =
      std::clamp(elements_of(state.type()) / kEnoughTasks, kLeastElements, kMostElements);
  for (int64_t axis = 0; axis < state.rank(); ++axis) {
    const int64_t elements = elements_of(part_type(state));
    const Dim& extent = state.shape()[axis];
    if (elements <= wanted) break;
    const int64_t block = block_of(extent, extent.bound() * wanted / elements);
    if (extent == 1 || (axis == state.rank() - 1 && block < kShortestRow)) continue;
    std::optional<AxisFollower::Places> places = AxisFollower(scan, state, axis).find_cuts();
    if (!places) continue;
    cut_other_carries(*places, extent);
    Cut cut{std::move(*places), extent.divided_by(block).value(), block};
    if (repeats_little(cut)) cuts_.push_back(std::move(cut));
  }
}

// A carry that never meets the state may be cut beside it, along any axis of that extent.
void Tasks::cut_other_carries(AxisFollower::Places& places, const Dim& extent) const {
  const auto is_cut = [&](const auto& place) { return places.contains(place.first); };
  for (size_t i = 0; i < scan_.carry_count(); ++i) {
    const Value carry = scan_.carry(i);
    for (int64_t axis = 0; axis < carry.rank() && !places.contains(carry); ++axis) {
      const auto is_taken = [&](const Cut& cut) {
        return cut.places.contains(carry) && cut.places.at(carry) == axis;
      };
      if (carry.shape()[axis] != extent || std::ranges::any_of(cuts_, is_taken)) continue;
      std::optional<AxisFollower::Places> more = AxisFollower(scan_, carry, axis).find_cuts();
      if (more && std::ranges::none_of(*more, is_cut)) places.merge(*more);
    }
  }
}

// Each task computes all of a value that lacks the axis. Of such a sequence, it also has a whole
// gradient of its own.
bool Tasks::repeats_little(const Cut& cut) const {
  const auto is_mostly_divided = [&](const Values& values) {
    int64_t repeated = 0;
    int64_t divided = 0;
    for (const Value value : values)
      (cut.places.contains(value) ? divided : repeated) += elements_of(part_type(value));
    return repeated <= std::max(divided / cut.count.bound(), kShortestRow);
  };
  const Values& arguments = scan_.body().arguments();
  return is_mostly_divided({arguments.begin() + scan_.carry_count(), arguments.end()}) &&
         is_mostly_divided(all_values(scan_.body()));
}

bool Tasks::is_whole_and_large() const {
  return cuts_.empty() && elements_of(largest_state(scan_).type()) > kMostElements;
}

Shape Tasks::counts() const {
  Shape counts;
  for (const Cut& cut : cuts_) counts.push_back(cut.count);
  return counts;
}

Dim Tasks::count() const { return product(counts()); }

Type Tasks::part_type(Value value) const {
  return {value.dtype(), arrange(value.shape(), value).part};
}

Tasks::Arrangement Tasks::arrange(const Shape& whole, Value like) const {
  Arrangement result{.order = Axes(cuts_.size()), .part = whole};
  const auto add_axis = [&](const Dim& extent) {
    result.split.push_back(extent);
    return std::ssize(result.split) - 1;
  };
  for (size_t i = 0; i < cuts_.size(); ++i) {
    if (!cuts_[i].places.contains(like)) result.order[i] = add_axis(1);
  }
  const int64_t leading = std::ssize(whole) - like.rank();
  for (int64_t axis = 0; axis < std::ssize(whole); ++axis) {
    for (size_t i = 0; i < cuts_.size(); ++i) {
      const auto place = cuts_[i].places.find(like);
      if (place == cuts_[i].places.end() || leading + place->second != axis) continue;
      result.order[i] = add_axis(cuts_[i].count);
      result.part[axis] = cuts_[i].block;
    }
    result.order.push_back(add_axis(result.part[axis]));
  }
  return result;
}

Value Tasks::divide(Value whole, Value like) const {
  const auto [split, order, part] = arrange(whole.shape(), like);
  const Value by_cuts = broadcast(transpose(reshape(whole, split), order), joined(counts(), part));
  return reshape(by_cuts, joined({count()}, part));
}

Value Tasks::join(Value parts, Value like, const Shape& whole) const {
  const auto [split, order, part] = arrange(whole, like);
  Value by_cuts = reshape(parts, joined(counts(), part));
  for (int64_t axis = 0; axis < std::ssize(cuts_); ++axis)
    by_cuts = slice(by_cuts, axis, 0, split[order[axis]]);
  return reshape(transpose(by_cuts, inverted(order)), whole);
}

}  // namespace lmc
