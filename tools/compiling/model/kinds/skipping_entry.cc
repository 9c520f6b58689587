#include "tools/compiling/model/kinds/skipping_entry.h"

#include <algorithm>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/ranks/batch_rows.h"

namespace lmc {

void add_skipping_entry(Module& module) {
  const auto source = std::ranges::find(module.functions, "evaluate", &Function::name);
  const auto has_rows = [](Value input) { return batch_axis(input.type()).has_value(); };
  if (source == module.functions.end() || std::ranges::any_of(source->body.arguments(), has_rows)) {
    return;
  }
  Function& twin = module.functions.emplace_back();
  twin.name = source->name + kSkipSuffix;
  ValueMap map;
  for (Value input : source->body.arguments()) {
    map[input] = twin.body.add_argument(input.type(), input.name());
  }
  const InsertionPoint end(twin.body);
  for (const Node& node : source->body.nodes) {
    if (!node.is(kStore) || node.text("global") != "evaluate.loss_sum") clone(node, map);
  }
}

}  // namespace lmc
