#include "compiler/scan/local/gpu/placements.h"

#include <algorithm>

#include "compiler/analysis/node_kinds.h"
#include "compiler/analysis/wide_values.h"
#include "compiler/ops/ops.h"

namespace lmc {
namespace {

// In instructions. Sharing costs a barrier and a trip to shared memory.
constexpr int kMostRepeatedWork = 8;
constexpr int kFunctionWork = 8;
constexpr int64_t kMostRegistersOfALikeShape = 64;

Scan scan_of(Value carry_or_final) {
  return Scan(carry_or_final.node() ? *carry_or_final.node() : *carry_or_final.region()->owner);
}

/// To compute one element from values that are held, loaded or `repeated`.
int work_of(Value value, const ValueSet& repeated) {
  const auto is_formula = [&](Value x) {
    return x.node() && x.region() == value.region() && !is_held(x) && !x.made_by(kScan) &&
           (x == value || !repeated.contains(x));
  };
  int work = 0;
  for (const Value x :
       reachable({value}, [&](Value y) { return is_formula(y) ? y.node()->operands : Values(); })) {
    if (!is_formula(x) || !x.node()->op().is_elementwise()) continue;
    work += x.node()->op().function.is_defined() || x.made_by(kDivide) ? kFunctionWork : 1;
  }
  return work;
}

}  // namespace

bool is_held(Value value) {
  if (value.node() && !value.made_by(kScan))
    return Reducer::of(*value.node()) || is_product(*value.node());
  return value.index() < scan_of(value).carry_count();
}

Placements::Placements(Region& task, const ScanChoice& choice)
    : task_(task),
      threads_(choice.threads.value()),
      state_(ThreadLayout::of(choice.tiling)),
      users_(find_users(task)) {
  walk(task, [&](const Node& node) { has_tiles_ |= is_product(node); });
  find_shared_values();
}

bool Placements::is_step(const Region& region) const {
  int depth = 0;
  const Region* outer = &region;
  for (; outer != &task_ && outer->owner; outer = outer->owner->parent()) ++depth;
  return outer == &task_ && depth > 1;
}

bool Placements::is_used_once(Value value) const {
  const auto users = users_.find(value);
  return users != users_.end() && users->second.size() == 1;
}

void Placements::find_shared_values() {
  ValueSet repeated;
  walk(task_, [&](const Node& node) {
    const bool repeats =
        node.is(kBroadcast) && node.result().type().elements() != node.operand(0).type().elements();
    if (repeats && is_step(*base_of(node.result()).region()))
      repeated.insert(base_of(node.result()));
  });
  for (const Value value : repeated) {
    if (work_of(value, repeated) > kMostRepeatedWork) shared_.insert(value);
  }
}

ThreadLayout Placements::of(Value value, const Region& where) {
  if (value.region() == &where) {
    if (const auto source = follow(value, /*wants_pending=*/false)) return source->layout;
  }
  return is_step(where) ? by_shape(value.shape())
                        : ThreadLayout::dense(value.shape(), threads_, false);
}

InRegisters Placements::of_held(Value value) {
  if (!value.node() || value.made_by(kScan)) return of_carry(scan_of(value), value.index());
  if (is_product(*value.node())) return {ThreadLayout::of_tiles(value.shape(), threads_)};
  const Node& reduction = *value.node();
  const ThreadLayout terms = of(reduction.operand(0), *value.region());
  const ThreadLayout kept = terms.without(reduction.axes("axes"));
  return {kept, terms.bits() & ~kept.bits()};
}

InRegisters Placements::of_terms(Value value, const Region& where) {
  if (value.region() == &where) {
    if (std::optional<InRegisters> terms = follow(value, /*wants_pending=*/true)) return *terms;
  }
  return {of(value, where)};
}

InRegisters Placements::of_carry(Scan scan, size_t index) {
  if (is_accumulator(scan, index)) {
    if (const auto terms = follow(scan.next(index), /*wants_pending=*/true)) return *terms;
  }
  return {by_shape(scan.carry(index).shape())};
}

// Looks for a held value that gives this one element by element. Unless that is to stay pending,
// each thread must be able to finish it within its warp.
std::optional<InRegisters> Placements::follow(Value value, bool wants_pending) {
  auto& known = followed_.at(wants_pending ? 1 : 0);
  if (const auto found = known.find(value); found != known.end()) return found->second;
  std::optional<InRegisters> placement;
  if (!is_held(value)) {
    if (value.node()) placement = follow_operands(*value.node(), wants_pending);
  } else if (!wants_pending) {
    placement = of_held(value);
    if ((placement->pending & ~kLaneBits) != 0) placement.reset();
  } else if (value.made_by(kReduceSum) || value.made_by(kScan)) {
    placement = of_held(value);
    if (placement->pending == 0) placement.reset();
  }
  return known[value] = placement;
}

std::optional<InRegisters> Placements::follow_operands(const Node& node, bool wants_pending) {
  const bool keeps_places = wants_pending ? node.is(kAdd) : node.op().is_elementwise();
  if (!keeps_places && !node.is(kTranspose) && !changes_only_ones(node)) return std::nullopt;
  for (const Value operand : node.operands) {
    if (operand.region() != node.parent()) continue;
    std::optional<InRegisters> found = follow(operand, wants_pending);
    if (!found) continue;
    found->layout = node.is(kTranspose) ? found->layout.transposed(node.axes("permutation"))
                                        : found->layout.reshaped(node.result().shape());
    return found;
  }
  return std::nullopt;
}

// Like the state, if it has every axis that the state spreads over threads.
ThreadLayout Placements::by_shape(const Shape& shape) const {
  ThreadLayout layout{shape, {}, true};
  for (const Dim& extent : shape) {
    Spread spread = Spread::of(extent, 1, 1);
    for (size_t axis = state_.extents.size(); axis-- > 0;) {
      const bool is_free = (state_.spreads[axis].bits & ~layout.bits()) != 0;
      if (state_.extents[axis] == extent && is_free) spread = state_.spreads[axis];
    }
    layout.spreads.push_back(spread);
  }
  const bool fits = layout.registers() <= std::max(state_.registers(), kMostRegistersOfALikeShape);
  return fits && layout.bits() == state_.bits() ? layout
                                                : ThreadLayout::dense(shape, workers(), true);
}

}  // namespace lmc
