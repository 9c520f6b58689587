// How a node is run, which decides what passes may do with it.
#pragma once

#include <optional>
#include <string>

#include "compiler/ir/graph.h"

namespace lmc {

/// How a reduction op folds its elements.
struct Reducer {
  std::string pattern;
  double identity;

  /// Nothing for any other op.
  static std::optional<Reducer> of(const Node& node);
};

/// Whether the node only presents its operand's elements in another order.
bool is_view(const Node& node);
/// What the value is a view of, through any number of them.
Value base_of(Value value);
/// Whether it is a view, or puts its operands side by side.
bool only_rearranges(const Node& node);
bool is_product(const Node& node);
/// Whether it is a sum that costs more to compute again than to keep.
bool is_long_sum(const Node& node);
/// Whether it is a reshape that only adds or drops axes of extent 1.
bool changes_only_ones(const Node& node);

/// Whether a library or a kernel of its own runs the node, so that it is never inlined.
bool is_opaque(const Node& node);
/// Whether a scan's strategy compiles the body itself, so that the general passes leave it alone.
bool has_own_kernel(const Node& scan);
/// Whether the scan is a loop in the nest of the strategy `local`.
bool is_local(const Node& scan);
/// Whether that nest is a GPU's kernel, whose values stay in registers and shared memory.
bool is_on_chip(const Node& scan);
/// Whether the node adds the parts of a gradient that a few blocks of such a nest have left.
bool sums_few_parts(const Node& node);
/// Whether the scan is there to keep tensors small, so that no pass may compute a value of its body
/// for all steps at once.
bool keeps_its_work(const Node& scan);

}  // namespace lmc
