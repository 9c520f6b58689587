#include "compiler/analysis/dataflow.h"

#include <algorithm>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"

namespace lmc {

Values sources(Value value) {
  const size_t index = value.index();
  if (Node* node = value.node()) {
    if (!node->is(kScan)) return node->operands;
    const Scan scan(*node);
    return {index < scan.carry_count() ? scan.carry(index) : scan.emit(index - scan.carry_count())};
  }
  if (!value.region()->owner) return {};
  const Scan scan(*value.region()->owner);
  if (index < scan.carry_count()) return {scan.initial(index), scan.next(index)};
  return {scan.sequence(index - scan.carry_count())};
}

Value sequence_of(const Scan& scan, Value value) {
  if (value.node() || value.region() != &scan.body() || value.index() < scan.carry_count()) {
    return {};
  }
  return scan.sequence(value.index() - scan.carry_count());
}

ValueSet reachable(Values roots, const std::function<Values(Value)>& step) {
  ValueSet reached;
  Values pending = std::move(roots);
  while (!pending.empty()) {
    const Value value = pending.back();
    pending.pop_back();
    if (!reached.insert(value).second) continue;
    for (Value next : step(value)) pending.push_back(next);
  }
  return reached;
}

ValueSet with_dependents(ValueSet values, const Region& region) {
  for (const Node& node : region.nodes) {
    if (std::ranges::any_of(inputs(node), [&](Value x) { return values.contains(x); }))
      values.insert(node.results().begin(), node.results().end());
  }
  return values;
}

ValueSet fed_by_carries(const Scan& scan) {
  const Values& arguments = scan.body().arguments();
  return with_dependents({arguments.begin(), arguments.begin() + scan.carry_count()}, scan.body());
}

Values all_values(const Region& region) {
  Values values = region.arguments();
  for (const Node& node : region.nodes) {
    if (node.body) std::ranges::copy(all_values(*node.body), std::back_inserter(values));
    std::ranges::copy(node.results(), std::back_inserter(values));
  }
  return values;
}

std::vector<Scan> scans_inside_out(Region& region) {
  std::vector<Scan> scans;
  for (Node& node : region.nodes) {
    if (!node.is(kScan)) continue;
    for (Scan inner : scans_inside_out(*node.body)) scans.push_back(inner);
    scans.emplace_back(node);
  }
  return scans;
}

bool awaits_differentiation(Region& region) {
  bool found = false;
  walk(region, [&](Node& node) { found |= node.is(kGradient); });
  return found;
}

}  // namespace lmc
