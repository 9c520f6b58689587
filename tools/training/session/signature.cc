#include "tools/training/session/signature.h"

#include <algorithm>

#include "support/error.h"
#include "tools/compiling/model/value_dimensions.h"
#include "tools/compiling/plan/compile_model.h"

namespace lmc {
namespace {

constexpr const char* kDefaultEntry = "forward";

const Function& choose_entry(const Module& module, const std::optional<std::string>& entry,
                             const std::filesystem::path& origin) {
  std::vector<std::string> names;
  for (const Function& function : module.functions) {
    if (function.name == entry.value_or(kDefaultEntry)) return function;
    if (!is_dimension_function(function)) names.push_back(function.name);
  }
  if (names.empty()) throw Error("{} has no entry point", origin);
  if (!entry && names.size() == 1) return module.function(names.front());
  throw Error("{} has no entry point '{}': give --entry with one of {}", origin,
              entry.value_or(kDefaultEntry), join(names, ", "));
}

Signature describe(const Module& module, const std::optional<std::string>& entry,
                   const std::filesystem::path& origin) {
  const Function& function = choose_entry(module, entry, origin);
  Signature signature{.entry = function.name, .outputs = function.output_names};
  for (Value input : function.body.arguments()) {
    signature.inputs.push_back({input.name(), input.type()});
  }
  for (Value output : function.body.yields) signature.output_shapes.push_back(output.shape());
  signature.has_parameters =
      std::ranges::count(module.globals, Global::Kind::kParameter, &Global::kind) > 0;
  return signature;
}

}  // namespace

Signature Signature::of(const Model& model, const std::optional<std::string>& entry) {
  if (model.module) return describe(*model.module, entry, model.path);
  // A plan's own tables do not say which tensors belong to which entry point.
  return describe(model_of_plan(*model.plan, model.path.string()), entry, model.path);
}

}  // namespace lmc
