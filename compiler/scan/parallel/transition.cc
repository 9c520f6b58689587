#include "compiler/scan/parallel/transition.h"

#include <algorithm>

#include "compiler/analysis/dead_code.h"
#include "compiler/ir/origin.h"
#include "compiler/ir/rewrite.h"
#include "compiler/kernel/memory.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/loops/hoist_from_scan.h"
#include "compiler/scan/local/tasks.h"
#include "compiler/scan/strategy.h"

namespace lmc {
namespace {

// A chunk's transition takes one more run of the steps for each.
constexpr int64_t kMostComponents = 8;

bool is_linear(const Node& node, const ValueSet& path) {
  const auto is_on_path = [&](Value x) { return path.contains(x); };
  const OpDef& op = node.op();
  // A chunk's transition would carry the gradient that the step stops.
  if (node.is(kStopGradient) || !node.result().type().is_float() ||
      (op.control && is_on_path(node.operand(*op.control))))
    return false;
  const bool has_one = std::ranges::count_if(node.operands, is_on_path) == 1;
  return op.linear == Linear::kInAll || (op.linear == Linear::kInEach && has_one) ||
         (op.linear == Linear::kInFirst && has_one && is_on_path(node.operand(0)));
}

/// An axis that only an emit sums over still counts, so this looks at a copy with no emits.
std::vector<Shape> find_blocks(Scan whole) {
  Region scratch;
  const InsertionPoint inside(scratch);
  ValueMap copies;
  Scan scan(clone(whole.node(), copies));
  while (scan.emit_count() > 0) scan.erase_emit(0);
  // Nor does it matter how the coefficients come about.
  hoist_invariants(scan);
  hoist_sequence_work(scan, {[](const Node& node) { return !node.is(kBroadcast); }});
  eliminate_dead_code(scan.body());

  std::vector<Shape> blocks;
  for (size_t i = 0; i < scan.carry_count(); ++i) blocks.push_back(scan.carry(i).shape());
  Axes last(blocks.size(), -1);
  for (const Cut& cut : find_cuts(scan)) {
    Axes axes;
    for (size_t i = 0; i < blocks.size(); ++i) {
      const auto place = cut.places.find(scan.carry(i));
      if (place != cut.places.end() && place->second > last[i]) axes.push_back(place->second);
    }
    if (axes.size() != blocks.size()) continue;
    for (size_t i = 0; i < blocks.size(); ++i) blocks[i][axes[i]] = 1;
    last = axes;
  }
  return blocks;
}

}  // namespace

Transition::Transition(Scan scan) {
  if (scan.carry_count() == 0) throw Unfit("it has no carry");
  const ValueSet fed = fed_by_carries(scan);
  const Values& yields = scan.body().yields;
  path = reachable({yields.begin(), yields.begin() + scan.carry_count()}, [&](Value x) {
    return fed.contains(x) && x.node() ? inputs(*x.node()) : Values();
  });
  std::erase_if(path, [&](Value x) { return !fed.contains(x); });
  for (const Node& node : scan.body().nodes) {
    const bool is_on_path =
        std::ranges::any_of(node.results(), [&](Value x) { return path.contains(x); });
    if (is_on_path && !is_linear(node, path))
      throw Unfit("{} is not linear in the state", as_written(node));
  }

  blocks = find_blocks(scan);
  for (size_t i = 0; i < blocks.size(); ++i) {
    const Dim count = product(blocks[i]);
    if (!scan.carry(i).type().is_float() || is_short_float(scan.carry(i).dtype()))
      throw Unfit("{} is {}, not f32 or f64", as_written(scan.carry(i)), scan.carry(i).dtype());
    if (!count.is_static() || std::ssize(components) + count.extent() > kMostComponents)
      throw Unfit("more than {} elements of its state meet", kMostComponents);
    for (int64_t number = 0; number < count.extent(); ++number) components.push_back({i, number});
  }
}

}  // namespace lmc
