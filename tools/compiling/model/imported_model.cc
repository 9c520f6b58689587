#include "tools/compiling/model/imported_model.h"

#include <algorithm>
#include <string>
#include <vector>

#include "compiler/ops/ops.h"

namespace lmc {
namespace {

/// The importer gives parameters no first values, and puts each load in front of those before it.
/// The builder loads them in the order of their declarations.
bool has_importers_layout(const Module& module) {
  if (module.functions.empty() || module.functions.front().name != "forward") return false;
  std::vector<std::string> loaded;
  for (const Node& node : module.functions.front().body.nodes) {
    if (node.is(kLoad)) loaded.push_back(node.text("global"));
  }
  if (loaded.empty() || loaded.size() > module.globals.size()) return false;
  return std::equal(loaded.rbegin(), loaded.rend(), module.globals.begin(),
                    [](const std::string& name, const Global& global) {
                      return global.name == name && global.kind == Global::Kind::kParameter &&
                             global.fill == Fill();
                    });
}

}  // namespace

void mark_if_imported(Module& module) {
  if (has_importers_layout(module)) module.properties.emplace(kImportedProperty, "onnx");
}

// In f32 every value keeps the type that the model gives it, also f16, bf16 and f64.
Precision usual_precision(const Module& module, const Target& target) {
  return module.properties.contains(kImportedProperty) ? Precision::kF32
                                                       : target.default_precision();
}

}  // namespace lmc
