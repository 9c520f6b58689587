#include <algorithm>

#include "compiler/formats/model_file.h"
#include "compiler/formats/text.h"
#include "compiler/passes/pass.h"
#include "tools/common/imported_model.h"
#include "tools/common/run_tool.h"
#include "tools/common/unused_options.h"
#include "tools/lmc/commands.h"

namespace lmc {

// It never asks which GPU is present, so that its output is the same on every machine.
void OptCommand::run() const {
  if (flags.target == "cuda") throw UsageError("--target: name the GPU, as in cuda:sm_90");
  const auto runs = [this](const char* pass) { return std::ranges::count(passes, pass) > 0; };
  if (!runs("bind-dimensions") && !runs("divide-batch")) {
    refuse_unused(flags, {"--dim"},
                  "none of the passes binds dimensions: add --pass=bind-dimensions");
  }
  const Target target = flags.target.empty() ? Target::host_cpu() : Target::parse(flags.target);
  Module module = load_module(flags.model);
  const CompileOptions options{
      .target = target,
      .precision = flags.precision.value_or(usual_precision(module, target)),
      .scan = flags.scan.value_or(ScanStrategy::kAuto),
      .dimensions = flags.dimensions,
      .memory_budget = flags.memory_budget,
      .shard = flags.shard};
  for (const std::string& pass : passes) run_pass(pass, module, options);
  print_result(print(module));
}

}  // namespace lmc
