#include "compiler/passes/simplify/lower_contractions.h"

#include <algorithm>

#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/loops/hoist_from_scan.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

constexpr int64_t kMostMultipliesOfTiny = 512;
constexpr int64_t kLanes = 16;

// A matrix times a vector, where the matrix's rows have several axes and the last one would not
// fill a vector register. As a matmul it has those axes merged.
bool sums_short_rows(const Contraction& c) {
  const std::string summed = c.summed();
  const Factor& matrix = c.columns().empty() ? c.a : c.b;
  return c.batch().empty() && summed.size() > 1 && matrix.letters.ends_with(summed) &&
         c.multiplies().is_static() && c.multiplies().extent() > kMostMultipliesOfTiny &&
         matrix.value.shape().back().extent() < kLanes;
}

void run(Module& module, const CompileOptions& options) {
  for (Function& function : module.functions) lower_contractions(function, options.target);
}

const RegisteredPass kPass({
    .name = "lower-contractions",
    .summary = "write each contraction as a batched matmul or as a sum",
    .run = run,
});

}  // namespace

bool repays_a_library(const Contraction& c) {
  const int64_t m = c.a.elements(c.rows()).bound();
  const int64_t n = c.b.elements(c.columns()).bound();
  const int64_t k = c.depth().bound();
  return c.multiplies() != 0 && std::min({m, n, k}) > 1 && m * n * k > kMostMultipliesOfTiny;
}

void lower_contractions(Function& function, const Target& target) {
  const bool changed = rewrite(function.body, [&](Node& node) -> std::optional<Values> {
    if (!node.is(kContract)) return std::nullopt;
    const Contraction c = Contraction::of(node);
    if (is_matmul(node)) {
      const bool is_thin_in_a_step = node.parent()->owner && c.a.value.rank() > 2 &&
                                     std::ranges::count(c.b.value.shape(), Dim(1)) > 0;
      if (!is_thin_in_a_step || !target.has_thread_blocks()) return std::nullopt;
    }
    const bool as_matmul =
        repays_a_library(c) || (!target.has_thread_blocks() && sums_short_rows(c));
    return Values{as_matmul ? as_batched_matmul(c) : as_sum(c)};
  });
  if (!changed || !target.has_thread_blocks()) return;
  // The new views of weights.
  for (const Scan scan : scans_inside_out(function.body)) {
    if (!is_on_chip(scan.node())) hoist_invariants(scan);
  }
}

}  // namespace lmc
