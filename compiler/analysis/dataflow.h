// What depends on what, through scans as well.
#pragma once

#include <functional>
#include <unordered_set>
#include <vector>

#include "compiler/ir/module.h"
#include "compiler/ops/scan.h"

namespace lmc {

using ValueSet = std::unordered_set<Value>;

/// The values that `value` is computed from directly. A scan is seen through: a stacked result
/// comes from its emit, a slice from its sequence, a final carry from the carry, and the carry from
/// its initial and its next value.
Values sources(Value value);

/// The sequence that `value` is this scan's slice of, or null.
Value sequence_of(const Scan& scan, Value value);

/// The roots and all that repeated calls of `step` lead to.
ValueSet reachable(Values roots, const std::function<Values(Value)>& step);

/// The values, and the results of the region's own nodes that depend on them.
ValueSet with_dependents(ValueSet values, const Region& region);
/// Those of the scan's carries.
ValueSet fed_by_carries(const Scan& scan);

/// Every argument and result in the region and below it.
Values all_values(const Region& region);

/// Every scan below the region, each after those in its body.
std::vector<Scan> scans_inside_out(Region& region);

/// Whether a `gradient` op is still to be expanded. Its meaning depends on which values the loss
/// passes through, so passes that swap a value for an equal one leave such code alone.
bool awaits_differentiation(Region& region);

}  // namespace lmc
