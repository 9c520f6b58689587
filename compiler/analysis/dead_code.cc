#include "compiler/analysis/dead_code.h"

#include <algorithm>

#include "compiler/analysis/dataflow.h"
#include "compiler/ops/ops.h"

namespace lmc {
namespace {

ValueSet find_live(const Region& region) {
  Values roots = region.yields;
  for (const Node& node : region.nodes) {
    if (node.is(kStore)) roots.push_back(node.operand(0));
  }
  return reachable(roots, sources);
}

bool is_live(const Node& node, const ValueSet& live) {
  return node.is(kStore) ||
         std::ranges::any_of(node.results(), [&](Value result) { return live.contains(result); });
}

bool erase_dead_parts(Scan scan, const ValueSet& live) {
  const auto parts = [&] { return scan.node().operands.size() + scan.emit_count(); };
  const size_t before = parts();
  for (size_t i = scan.emit_count(); i-- > 0;) {
    if (!live.contains(scan.stacked(i))) scan.erase_emit(i);
  }
  for (size_t i = scan.sequence_count(); i-- > 0;) {
    if (!live.contains(scan.slice(i))) scan.erase_sequence(i);
  }
  for (size_t i = scan.carry_count(); i-- > 0;) {
    if (!live.contains(scan.carry(i))) scan.erase_carry(i);
  }
  return parts() != before;
}

bool erase_dead(Region& region, const ValueSet& live) {
  bool changed = region.nodes.remove_if([&](const Node& node) { return !is_live(node, live); }) > 0;
  for (Node& node : region.nodes) {
    if (!node.is(kScan)) continue;
    changed |= erase_dead(*node.body, live);
    changed |= erase_dead_parts(Scan(node), live);
  }
  return changed;
}

}  // namespace

bool eliminate_dead_code(Region& region) { return erase_dead(region, find_live(region)); }

}  // namespace lmc
