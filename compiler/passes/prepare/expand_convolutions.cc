#include "compiler/passes/prepare/expand_convolutions.h"

#include "compiler/ir/origin.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/convolution.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

const RegisteredPass kPass({
    .name = "expand-convolutions",
    .summary = "write each convolution as a sum or a matmul over windows",
    .run = on_each_function<expand_convolutions>,
});

}  // namespace

void expand_convolutions(Function& function) {
  rewrite(function.body, [](Node& node) -> std::optional<Values> {
    if (!is_convolution(node)) return std::nullopt;
    const Origin origin(node);
    return Values{expand_convolution(node)};
  });
}

}  // namespace lmc
