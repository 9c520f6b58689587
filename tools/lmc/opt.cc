#include <algorithm>

#include "compiler/driver/pipeline.h"
#include "compiler/formats/model_file.h"
#include "compiler/formats/text.h"
#include "compiler/kernel/print_program.h"
#include "tools/common/console.h"
#include "tools/common/failures.h"
#include "tools/compiling/model/imported_model.h"
#include "tools/compiling/model/unused_options.h"
#include "tools/lmc/commands.h"

namespace lmc {

// It never asks which GPU is present, so that its output is the same on every machine.
void OptCommand::run() const {
  if (flags.target == "cuda") throw UsageError("--target: name the GPU, as in cuda:sm_90");
  const auto runs = [this](const char* pass) { return std::ranges::count(passes, pass) > 0; };
  if (through.empty() && passes.empty()) {
    refuse_unused(flags, {"--target", "--precision", "--scan", "--memory-budget", "--rank"},
                  "no pass runs: add --pass or --through");
  }
  if (through.empty() && !runs("bind-dimensions") && !runs("divide-batch")) {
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
  Lowering lowering(module, options);
  if (!through.empty()) lowering.run_through(through);
  for (const std::string& pass : passes) lowering.run(pass);
  print_result(lowering.program() ? print(*lowering.program()) : print(module));
}

}  // namespace lmc
