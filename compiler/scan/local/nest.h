// The rewrites that a local scan needs on either device.
#pragma once

#include <functional>
#include <optional>

#include "compiler/passes/loops/leaving.h"
#include "compiler/scan/local/tasks.h"

namespace lmc {

/// Hoists, except for broadcasts: a task would have to read those whole. With `leaving`, only those
/// nodes leave, besides what is the same at every step.
void trim(Scan scan, const std::optional<Leaving>& leaving = {});

/// Whether the node cuts, joins or merges axes, which keeps tasks from cutting them.
bool regroups(const Node& node);

void write_products_as_sums(Scan scan);

/// Records loops with no carry around the scan of one task, and returns what replaces the results
/// of the whole. The `loops` have one iteration for each task between them. `finish` gives the
/// task's results. Every scan gets the `choice`, and the outermost one its reason too.
Values record_nest(Scan whole, const Tasks& tasks, const Shape& loops, ScanChoice choice,
                   const std::function<Values(Scan part)>& finish);

}  // namespace lmc
