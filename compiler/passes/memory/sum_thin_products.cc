#include "compiler/passes/memory/sum_thin_products.h"

#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

/// The matrix's elements, each times the vector's element along `axis`, summed along that axis.
Value weighted_sum(Value matrix, Value vector, int64_t axis, DType dtype) {
  // The sum keeps the order of axes in memory, so that it reads along rows.
  if (matrix.rank() == 2 && matrix.made_by(kTranspose)) {
    matrix = transpose(matrix);
    axis = 1 - axis;
  }
  Shape along(matrix.rank() - axis, 1);
  along[0] = matrix.shape()[axis];
  const Value weights = cast(broadcast(reshape(vector, along), matrix.shape()), dtype);
  return sum(weights * cast(matrix, dtype), {axis});
}

std::optional<Values> as_sum(Node& node, const Target& target) {
  if (!is_matmul(node) || !is_opaque(node) || node.notes.is_quantized) return std::nullopt;
  const Node* scan = node.parent()->owner;
  if (scan && (has_own_kernel(*scan) || !target.has_library_products())) return std::nullopt;
  const Value a = node.operand(0);
  const Value b = node.operand(1);
  const Value result = node.result();
  Value total;
  if (a.type().elements() == b.shape()[0] && (b.made_by(kTranspose) || !scan)) {
    total = weighted_sum(b, a, 0, result.dtype());
  } else if (b.shape()[1] == 1 && !scan) {
    total = weighted_sum(a, b, a.rank() - 1, result.dtype());
  } else {
    return std::nullopt;
  }
  return Values{reshape(total.named(result.name()), result.shape())};
}

void run(Module& module, const CompileOptions& options) {
  for (Function& function : module.functions) sum_thin_products(function, options.target);
}

const RegisteredPass kPass({
    .name = "sum-thin-products",
    .summary = "write a product with a vector as a sum",
    .run = run,
});

}  // namespace

void sum_thin_products(Function& function, const Target& target) {
  rewrite(function.body, [&](Node& node) { return as_sum(node, target); });
}

}  // namespace lmc
