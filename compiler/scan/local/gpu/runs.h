#pragma once

#include <vector>

#include "compiler/kernel/scalar_graph.h"

namespace lmc {

/// An element of one of a graph's arguments.
struct Access {
  int64_t argument;
  Index index;
};

/// Sorts accesses into runs of neighbours that one instruction can move. A run has the places of
/// its accesses among those given, in the order of memory.
std::vector<std::vector<size_t>> find_runs(const ScalarGraph& graph,
                                           const std::vector<Access>& accesses);

}  // namespace lmc
