#pragma once

#include <functional>

#include "compiler/ir/graph.h"

namespace lmc {

/// Which nodes of a scan's body become ops over all steps, before the loop or behind it.
struct Leaving {
  std::function<bool(const Node&)> wants_to;
  /// Those that may go along with them.
  std::function<bool(const Node&)> may = [](const Node&) { return true; };
};

}  // namespace lmc
