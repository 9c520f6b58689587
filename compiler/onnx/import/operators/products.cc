// Matrix products.
#include <algorithm>

#include <map>
#include "compiler/onnx/import/operators/operators.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/einsum.h"
#include "compiler/ops/ops.h"

namespace lmc::onnx {
namespace {

/// Axes with one letter are equal, unless one stretches.
void unify_letters(const Operation& op, const Subscripts& subscripts) {
  std::map<char, Dim> extents;
  for (const auto& [x, letters] : subscripts.operands) {
    for (size_t axis = 0; axis < letters.size(); ++axis) {
      const Dim& own = x.shape()[axis];
      if (own != 1) op.unify(extents.try_emplace(letters[axis], own).first->second, own);
    }
  }
}

Value multiply(const Operation& op, Value a, Value b) {
  if (a.rank() == 0 || b.rank() == 0) {
    throw Error("cannot multiply {} by {}", describe(a), describe(b));
  }
  const Dim depth = b.shape()[std::max<int64_t>(b.rank() - 2, 0)];
  op.unify(a.shape().back(), depth);
  if (a.shape().back() != depth) throw Error("cannot multiply {} by {}", describe(a), describe(b));
  if (a.rank() > 2 && b.rank() > 2) unify_letters(op, {"...ik,...kj", {a, b}});
  return cast(matmul(a, b), a.dtype());
}

Tensors einstein_sum(Operation& op) {
  const std::string equation = op.text("equation").value_or("");
  Values operands;
  while (op.has_input(operands.size())) operands.push_back(op.value(operands.size()));
  unify_letters(op, {equation, operands});
  return {cast(einsum(equation, operands), op.value(0).dtype())};
}

Tensors gemm(Operation& op) {
  const auto matrix = [&op](size_t index, const char* transposes) {
    const Value x = op.value(index);
    if (x.rank() != 2) throw Error("{} is not a matrix", describe(x));
    return op.flag(transposes) ? transpose(x) : x;
  };
  const auto scaled = [](Value x, double factor) { return factor == 1 ? x : x * factor; };
  const double alpha = op.number("alpha").value_or(1);
  const double beta = op.number("beta").value_or(1);
  const Value a = matrix(0, "transA");
  const Value product = scaled(multiply(op, a, matrix(1, "transB")), alpha);
  if (!op.has_input(2) || beta == 0) return {product};
  op.align({product, op.value(2)});
  return {product + broadcast(scaled(op.value(2), beta), product.shape())};
}

}  // namespace

Operators product_operators() {
  return {
      {"MatMul", 2, [](Operation& op) { return Tensors{multiply(op, op.value(0), op.value(1))}; }},
      {"Gemm", 3, gemm},
      {"Einsum", kAnyNumber, einstein_sum}};
}

}  // namespace lmc::onnx
