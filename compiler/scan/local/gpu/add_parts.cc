#include "compiler/scan/local/gpu/add_parts.h"

#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

std::optional<Values> as_slices(Node& node) {
  if (!sums_few_parts(node)) return std::nullopt;
  Value total = node.operand(0);
  for (const int64_t axis : node.axes("axes")) {
    const Values parts = split(total, total.shape()[axis].extent(), axis);
    for (size_t i = 0; i < parts.size(); ++i) total = i == 0 ? parts[0] : total + parts[i];
  }
  return Values{reshape(total, node.result().shape())};
}

const RegisteredPass kPass({
    .name = "add-parts",
    .summary = "add the few parts of a gradient that a local scan's blocks leave, where it is used",
    .run = on_each_function<add_parts>,
});

}  // namespace

void add_parts(Function& function) { rewrite(function.body, as_slices); }

}  // namespace lmc
