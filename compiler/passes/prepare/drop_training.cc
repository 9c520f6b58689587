#include "compiler/passes/prepare/drop_training.h"

#include <algorithm>

#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"
#include "support/error.h"

namespace lmc {
namespace {

void run(Module& module, const CompileOptions& options) {
  if (options.precision == Precision::kInt8) drop_training(module);
}

const RegisteredPass kPass({
    .name = "drop-training",
    .summary = "under precision int8, remove the entry points that change parameters",
    .run = run,
});

}  // namespace

void drop_training(Module& module) {
  const auto trains = [&](const Function& function) {
    return std::ranges::any_of(function.body.nodes, [&](const Node& node) {
      return node.is(kStore) && module.global(node.text("global")).kind == Global::Kind::kParameter;
    });
  };
  if (!module.functions.empty() && std::ranges::all_of(module.functions, trains)) {
    throw Error(
        "precision int8 is for inference, but @{} changes parameters\n"
        "  to fix: use --precision f32",
        module.functions.front().name);
  }
  module.functions.remove_if(trains);
}

}  // namespace lmc
