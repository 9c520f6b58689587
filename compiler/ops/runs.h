// One op in the place of many runs of a node, as over all the steps of a scan.
#pragma once

#include "compiler/ir/graph.h"

namespace lmc {

struct Runs {
  const Node& node;
  Dim count;
  /// Each has the runs along a new first axis, unless it is the same in all.
  Values operands;

  bool varies(size_t operand) const;
  /// An operand with that axis, repeated if need be.
  Value stacked(size_t operand) const;
  /// That of the node's result, with that axis.
  Shape shape() const;
};

/// Whether `run_all` takes the node. A table that it indexes along its first axis must not vary.
bool can_run_all(const Node& node);
/// The results of the runs, along a new first axis.
Value run_all(const Runs& runs);
/// The same, but if no operand varies, the result of one run.
Value run_all_or_once(const Runs& runs);

/// The same axes of a value that has one more in front.
Axes shifted(Axes axes);

}  // namespace lmc
