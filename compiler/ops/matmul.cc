#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"
#include "support/arithmetic.h"

namespace lmc {
namespace {

Types infer_matmul(const Node& node) {
  require_operands(node, 2);
  const Value a = node.operand(0);
  const Value b = node.operand(1);
  require_same_dtype(node, a, b);
  require_float(node, a);
  if (a.rank() == 0 || b.rank() != 2 || a.shape().back() != b.shape()[0]) {
    reject(node, "cannot multiply {} by {}: the shapes must be [...,k] and [k,n]", describe(a),
           describe(b));
  }
  const DType dtype = a.dtype() == DType::kBF16 ? DType::kF32 : a.dtype();
  return {{dtype, joined(without_last(a.shape()), {b.shape()[1]})}};
}

Types infer_partial_products(const Node& node) {
  Type type = infer_matmul(node).front();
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

Value as_matrix(Value x) {
  const Dim rows = Type{x.dtype(), without_last(x.shape())}.elements();
  return reshape(x, {rows, x.shape().back()});
}

// da = dy b', db = a' dy. The casts do something only for bf16, whose product is f32.
Values matmul_gradient(const Node& node, const Values& result_gradients) {
  const Value a = node.operand(0);
  const Value b = node.operand(1);
  const Value dy = cast(result_gradients[0], a.dtype());
  const Value da = matmul(dy, transpose(b));
  const Value a_transposed = transpose(as_matrix(a));
  const Value db = matmul(a_transposed, as_matrix(dy));
  return {cast(da, a.dtype()), cast(db, b.dtype())};
}

}  // namespace

const RegisteredOp kMatmul({.name = "matmul", .infer = infer_matmul, .gradient = matmul_gradient});
const RegisteredOp kPartialProducts({.name = "partial_products", .infer = infer_partial_products});
const RegisteredOp kPartialSoftmax({.name = "partial_softmax", .infer = infer_partial_softmax});

Value matmul(Value a, Value b) { return create(kMatmul, {a, b}).result(); }

Value partial_products(Value a, Value b, int64_t parts) {
  return create(kPartialProducts, {a, b}, {{"parts", parts}}).result();
}

Value partial_softmax(Value x, Value w, Value bias, int64_t terms) {
  return create(kPartialSoftmax, {x, w, bias}, {{"terms", terms}}).result();
}

}  // namespace lmc
