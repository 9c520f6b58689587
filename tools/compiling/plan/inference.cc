#include "tools/compiling/plan/inference.h"

#include <algorithm>

#include "compiler/ops/ops.h"
#include "support/error.h"
#include "tools/compiling/model/model_kind.h"

namespace lmc {
namespace {

bool changes_parameters(const Function& function, const Module& module) {
  return std::ranges::any_of(function.body.nodes, [&](const Node& node) {
    return node.is(kStore) && module.global(node.text("global")).kind == Global::Kind::kParameter;
  });
}

/// What `lmc import --loss`, and then training, put beside `forward`.
bool scores_forward(const Function& function, const Module& module) {
  return (function.name == "fit" || function.name == "validate") &&
         function.output_names == std::vector<std::string>{"loss"} &&
         std::ranges::count(module.functions, "forward", &Function::name) > 0;
}

}  // namespace

std::vector<std::string> inference_entries(const Model& model, std::vector<std::string> named) {
  const Module& module = *model.module;
  const ModelKind& kind = ModelKind::of(model);
  if (!model.has_weights() &&
      std::ranges::count(module.globals, Global::Kind::kParameter, &Global::kind) > 0) {
    throw Error(
        "--inference needs weights: give the folder that `lmrun train` wrote, or --weights FILE");
  }
  kind.require_deployable(model);
  for (const std::string& name : named) {
    if (!changes_parameters(module.function(name), module)) continue;
    throw Error("@{} changes parameters, so a plan for --inference cannot hold it", name);
  }
  if (!named.empty()) return named;

  for (const Function& function : module.functions) {
    const bool serves_training =
        kind.serves_training(function.name) || scores_forward(function, module);
    if (!serves_training && !changes_parameters(function, module)) named.push_back(function.name);
  }
  if (named.empty()) throw Error("every entry point of {} changes parameters", model.path);
  return named;
}

}  // namespace lmc
