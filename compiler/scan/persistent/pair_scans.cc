#include "compiler/scan/persistent/pair_scans.h"

#include <algorithm>

#include "compiler/analysis/dataflow.h"
#include "compiler/passes/pass.h"
#include "compiler/scan/persistent/halves.h"

namespace lmc {
namespace {

constexpr int64_t kMostBackwardBytes = 16 << 20;

int64_t stacked_bytes(Scan scan) {
  int64_t bytes = 0;
  for (size_t i = 0; i < scan.emit_count(); ++i)
    bytes += scan.stacked(i).type().elements().bound() * byte_size(scan.stacked(i).dtype());
  return bytes;
}

bool gain_from_halves(Scan first, Scan second, const CompileOptions& options) try {
  double in_turn = 0;
  double at_once = 0;
  for (const Scan scan : {first, second}) {
    const Recurrence sketch = Recurrence::sketch(scan);
    in_turn += quickest_tiling(sketch, options).microseconds;
    at_once = std::max(at_once, quickest_tiling(sketch, on_half_the_gpu(options)).microseconds);
  }
  return at_once * kLeastGainFromHalves < in_turn;
} catch (const Unfit&) {
  return false;
}

/// Puts `first` right before `second`, and all that it feeds behind them.
void bring_together(Node& first, Node& second, const ValueSet& fed) {
  std::list<Node>& nodes = first.parent()->nodes;
  const auto behind = std::next(second.position());
  for (auto next = std::next(first.position()); next != second.position();) {
    const auto node = next++;
    if (std::ranges::any_of(inputs(*node), [&](Value x) { return fed.contains(x); }))
      nodes.splice(behind, nodes, node);
  }
  nodes.splice(second.position(), nodes, first.position());
}

void run(Module& module, const CompileOptions& options) {
  for (Function& function : module.functions) pair_scans(function, options);
}

const RegisteredPass kPass({
    .name = "pair-scans",
    .summary = "run two scans that do not need each other side by side",
    .run = run,
});

}  // namespace

void pair_scans(Function& function, const CompileOptions& options) {
  join_neighbouring_scans(function, options, [&](Scan first, Scan second, bool is_backward) {
    const Values& results = first.node().results();
    const ValueSet fed = with_dependents({results.begin(), results.end()}, function.body);
    if (fed.contains(second.node().result(0)) ||
        (is_backward && stacked_bytes(second) > kMostBackwardBytes) ||
        !gain_from_halves(first, second, options))
      return false;
    bring_together(first.node(), second.node(), fed);
    first.node().notes.choice.value().half = 0;
    second.node().notes.choice.value().half = 1;
    return true;
  });
}

}  // namespace lmc
