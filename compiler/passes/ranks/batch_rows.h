// What becomes of a function's values when each rank has only some rows of the batch.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/module.h"

namespace lmc {

/// The dimension that ranks divide.
inline constexpr const char* kBatch = "batch";

/// The first axis whose extent depends on the batch.
std::optional<size_t> batch_axis(const Type& type);

/// The places where the ranks must meet for each to compute what one process would. A value with a
/// batch axis is then that rank's rows of it, and any other is the same on all ranks.
struct Meetings {
  /// Sums over a rank's own rows, in the order of their definitions.
  Values partial_sums;
  /// Those that add a rank's rows to a table, where the rows are what should travel.
  std::vector<Node*> scatters;
};

/// Needs `batch` to be the only symbolic dimension, and `rows` its extent. Throws Error, naming the
/// op, if rows of the batch meet in any other way than in a sum outside every scan.
Meetings find_meetings(Function& function, int64_t rows);

}  // namespace lmc
