// Whoever emits or folds an op converts to the result type, which is all that a cast does.
#include "compiler/ir/rewrite.h"
#include "compiler/ops/elementwise.h"

namespace lmc {
namespace {

Types infer_cast(const Node& node) {
  require_operands(node, 1);
  return {{declared_type(node).dtype, node.operand(0).shape()}};
}

}  // namespace

const RegisteredOp kCast({
    .name = "cast",
    .infer = infer_cast,
    .gradient =
        [](const Node& node, const Values& dy) {
          const DType from = node.operand(0).dtype();
          return Values{is_float(from) && is_float(dy[0].dtype()) ? cast(dy[0], from) : Value()};
        },
    .linear = Linear::kInAll,
    .scalar = "{0}",
    .fold = [](Numbers x) { return x[0]; },
});

const RegisteredOp kStopGradient({
    .name = "stop_gradient",
    .operands = {"x"},
    .infer = infer_any,
    .linear = Linear::kInAll,
    .scalar = "{0}",
    .fold = [](Numbers x) { return x[0]; },
});

Value cast(Value x, DType dtype) {
  return x.dtype() == dtype ? x : create(kCast, {x}, {}, Type{dtype, x.shape()}).result();
}

Value widened(Value x) { return cast(x, computed_in(x.dtype())); }

Value stop_gradient(Value x) { return elementwise(kStopGradient, x); }

}  // namespace lmc
