#include "compiler/analysis/forward_nodes.h"

#include "compiler/analysis/dataflow.h"
#include "support/error.h"

namespace lmc {

std::unordered_set<const Node*> forward_nodes(const Function& function,
                                              const std::set<std::string>& later) {
  Values outputs;
  for (size_t i = 0; i < function.output_names.size(); ++i) {
    if (!later.contains(function.output_names[i])) outputs.push_back(function.body.yields[i]);
  }
  const ValueSet needed = reachable(
      outputs, [](Value value) { return value.node() ? inputs(*value.node()) : Values(); });
  for (Value input : function.body.arguments()) {
    if (needed.contains(input) && later.contains(input.name())) {
      throw Error("the input '{}' comes only with the backward call, but the forward one needs it",
                  input.name());
    }
  }
  std::unordered_set<const Node*> nodes;
  for (Value value : needed) {
    if (value.node()) nodes.insert(value.node());
  }
  return nodes;
}

}  // namespace lmc
