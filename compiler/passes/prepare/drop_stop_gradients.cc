#include "compiler/passes/prepare/drop_stop_gradients.h"

#include "compiler/analysis/dataflow.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/custom_gradient.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

const RegisteredPass kPass({
    .name = "drop-stop-gradients",
    .summary = "remove stop_gradient and custom_gradient once gradients are expanded",
    .run = on_each_function<drop_stop_gradients>,
});

}  // namespace

void drop_stop_gradients(Function& function) {
  if (awaits_differentiation(function.body)) return;
  rewrite(function.body, [](Node& node) -> std::optional<Values> {
    if (!node.is(kStopGradient) && !node.is(kCustomGradient) && !node.is(kBackwardArgument)) {
      return std::nullopt;
    }
    return Values{node.operand(0)};
  });
}

}  // namespace lmc
