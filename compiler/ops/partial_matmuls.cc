// Parts of a matmul, which passes make for a GPU.
#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"
#include "support/arithmetic.h"

namespace lmc {
namespace {

Types infer_partial_products(const Node& node) {
  Type type = kContract.infer(node).front();
  const int64_t parts = node.integer("parts");
  const Dim& depth = node.operand(1).shape()[0];
  if (type.rank() != 2 || parts < 1 || !depth.is_static() || depth.extent() < parts ||
      depth.extent() % parts != 0)
    reject(node, "cannot cut the columns of {} into {} equal parts", describe(node.operand(0)),
           parts);
  type.shape[1] = type.shape[1] * parts;
  return {type};
}

Types infer_partial_softmax(const Node& node) {
  require_operands(node, 3);
  const Value x = node.operand(0);
  const Value w = node.operand(1);
  const Value bias = node.operand(2);
  if (x.rank() == 0 || w.rank() != 2 || !w.shape()[0].is_static() || x.dtype() != DType::kBF16 ||
      w.type() != Type{x.dtype(), {w.shape()[0], x.shape().back()}} ||
      bias.type() != Type{DType::kF32, {w.shape()[0]}}) {
    reject(node, "{}, {} and {} are not bf16[...,k], bf16[n,k] and f32[n]", describe(x),
           describe(w), describe(bias));
  }
  if (const int64_t terms = node.integer("terms");
      terms < 1 || !w.shape()[1].is_static() || terms > w.shape()[1].extent())
    reject(node, "{} does not have {} terms in a row", describe(w), terms);
  const int64_t parts = ceil_div(w.shape()[0].extent(), kSoftmaxPart);
  return {{DType::kF32, joined(without_last(x.shape()), {2 * parts})}};
}

}  // namespace

const RegisteredOp kPartialProducts({
    .name = "partial_products",
    .kind = OpKind::kContraction,
    .is_internal = true,
    .infer = infer_partial_products,
});

const RegisteredOp kPartialSoftmax({
    .name = "partial_softmax",
    .kind = OpKind::kCommand,
    .is_internal = true,
    .infer = infer_partial_softmax,
});

Value partial_products(Value a, Value b, int64_t parts) {
  return create(kPartialProducts, {a, b}, {{"parts", parts}}).result();
}

Value partial_softmax(Value x, Value w, Value bias, int64_t terms) {
  return create(kPartialSoftmax, {x, w, bias}, {{"terms", terms}}).result();
}

}  // namespace lmc
