#include "compiler/passes/loops/inline_single_steps.h"

#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

std::optional<Values> inline_body(Node& node) {
  if (!node.is(kScan) || Scan(node).steps() != 1 || keeps_its_work(node)) return std::nullopt;
  const Scan scan(node);
  ValueMap map;
  for (size_t i = 0; i < scan.carry_count(); ++i) map[scan.carry(i)] = scan.initial(i);
  for (size_t i = 0; i < scan.sequence_count(); ++i)
    map[scan.slice(i)] = reshape(scan.sequence(i), scan.slice(i).shape());
  for (const Node& inner : scan.body().nodes) clone(inner, map);
  Values results;
  for (Value result : node.results()) {
    results.push_back(reshape(lookup(map, scan.body().yields[result.index()]), result.shape()));
  }
  return results;
}

void run(Module& module, const CompileOptions& options) {
  if (options.scan == ScanStrategy::kAuto) on_each_function<inline_single_steps>(module, options);
}

const RegisteredPass kPass({
    .name = "inline-single-steps",
    .summary = "replace a scan of one step by its body",
    .run = run,
});

}  // namespace

void inline_single_steps(Function& function) { rewrite(function.body, inline_body); }

}  // namespace lmc
