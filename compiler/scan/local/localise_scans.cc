#include "compiler/scan/local/localise_scans.h"

#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/dead_code.h"
#include "compiler/ir/origin.h"
#include "compiler/ir/rewrite.h"
#include "compiler/passes/pass.h"
#include "compiler/scan/local/cpu/cpu_nest.h"
#include "compiler/scan/local/gpu/gpu_nest.h"
#include "compiler/scan/parallel/split_time.h"
#include "compiler/scan/strategy.h"

namespace lmc {
namespace {

/// Empty if nothing is in the way.
std::string_view obstacle(Scan scan, const CompileOptions& options) {
  if (options.shard) return "ranks divide the batch themselves";
  if (awaits_differentiation(scan.body())) return "its step takes a gradient";
  return "";
}

std::optional<Values> localise(Scan scan, const LocalRequest& request) {
  const bool has_blocks = request.options.target.has_thread_blocks();
  if (const std::string_view refusal = obstacle(scan, request.options); !refusal.empty()) {
    if (request.is_asked_for()) throw Unfit("{}", refusal);
    return std::nullopt;
  }
  if (has_blocks && !request.is_asked_for() && is_dense_cell(scan, request.options.precision))
    return std::nullopt;
  const Origin origin(scan.node());
  return has_blocks ? record_for_blocks(scan, request) : record_for_threads(scan, request);
}

void run(Module& module, const CompileOptions& options) {
  for (Function& function : module.functions) localise_scans(function, options);
}

const RegisteredPass kPass({
    .name = "localise-scans",
    .summary = "have each row or head of a state run all its steps as one task",
    .run = run,
});

}  // namespace

void localise_scans(Function& function, const CompileOptions& options) {
  const bool is_differentiated = awaits_differentiation(function.body);
  const bool is_asked_for = options.scan.name == ScanChoice::kLocal;
  bool has_tried = false;
  rewrite(function.body, [&](Node& node) -> std::optional<Values> {
    if (!node.is(kScan) || node.parent()->owner) return std::nullopt;
    std::optional<ScanChoice>& choice = node.notes.choice;
    if (choice ? choice->strategy != kParallel
               : !is_asked_for && options.scan != ScanStrategy::kAuto)
      return std::nullopt;
    const std::string reason = choice ? choice->reason : is_asked_for ? "--scan asks for it" : "";
    choice.reset();
    try {
      std::optional<Values> results = localise(Scan(node), {options, is_differentiated, reason});
      has_tried |= results.has_value();
      return results;
    } catch (const Unfit& unfit) {
      if (options.scan != ScanStrategy::kAuto)
        throw cannot_run(options.scan, node, function, unfit.what());
      // A GPU has more strategies to try.
      if (!options.target.has_thread_blocks())
        choice = {std::string(ScanChoice::kStepwise), unfit.what()};
      has_tried = true;
      return std::nullopt;
    }
  });
  if (has_tried) eliminate_dead_code(function.body);
}

}  // namespace lmc
