#include <string>

#include "compiler/driver/pipeline.h"
#include "compiler/formats/model_file.h"
#include "compiler/formats/text.h"
#include "compiler/plan/describe.h"
#include "compiler/plan/dot.h"
#include "compiler/scan/strategy.h"
#include "schema/envelope.h"
#include "support/files.h"
#include "tools/common/console.h"
#include "tools/compiling/plan/compile_model.h"
#include "tools/lmc/commands.h"

namespace lmc {
namespace {

std::string draw(const DumpCommand& command) {
  Model model = Model::open(command.flags);
  CompileFlags flags = command.flags;
  if (model.plan) {
    check_flags_against_plan(model, flags);
    flags.target = model.property(kTargetProperty).value_or(lmc_plan_device(model.plan.get()));
    flags.precision = parse_precision(lmc_plan_precision(model.plan.get()));
    flags.scan = parse_scan_strategy(model.property(kScanProperty).value_or("auto"));
    model.module = model_of_plan(*model.plan, model.path.string());
  } else {
    bind_dimensions(model, flags, model.weights.empty() ? "" : read_file(model.weights));
  }
  Module& module = *model.module;
  for (const std::string& name : command.entries) module.function(name);  // refuses an unknown one
  if (!command.entries.empty()) keep_entry_points(module, command.entries);
  if (!command.is_fused) return to_dot(module);
  const CompileOptions options = choose_options(flags, module);
  Lowering lowering(module, options);
  lowering.run_through(command.through);
  return lowering.program() ? to_dot(*lowering.program()) : to_dot(module);
}

}  // namespace

void DumpCommand::run() const {
  if (as_dot) return print_result(draw(*this));
  std::error_code absent;
  std::filesystem::path path = flags.model;
  if (is_directory(path, absent)) path /= kModelFile;
  const std::string bytes = read_file(path);
  if (identify(bytes) == FileKind::kPlan) {
    load_plan(bytes, path.string());  // checks every index and size, and runs no code
    return print_result(describe_plan(bytes, path.string()));
  }
  print_result(print(read_module(bytes, path.string())));
}

}  // namespace lmc
