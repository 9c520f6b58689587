#pragma once

#include <vector>

#include "tools/training/tables/csv.h"

namespace lmc {

/// Leaves out the rows that are not data, and says which: totals and averages, wherever they are,
/// and notes such as a row of units. A total is known by its label, or by being the target's sum.
/// Throws Error for any other row that has a number but no time.
void leave_out_totals(Sheet& sheet, const std::vector<size_t>& time, size_t target,
                      char decimal_mark);

}  // namespace lmc
