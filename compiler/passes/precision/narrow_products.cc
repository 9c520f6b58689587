#include "compiler/passes/precision/narrow_products.h"

#include <algorithm>

#include "compiler/analysis/dead_code.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

bool shows_all_of_operand(Value x) { return x.made_by(kTranspose) || x.made_by(kReshape); }

class Copies {
 public:
  Value narrow(Value x) {
    if (const auto found = copies_.find(x); found != copies_.end()) return found->second;
    if (!shows_all_of_operand(x)) {
      const auto point = InsertionPoint::after(x);
      return copies_[x] = cast(x, DType::kBF16).named(x.name());
    }
    const Node& view = *x.node();
    const Value source = narrow(view.operand(0));
    const auto point = InsertionPoint::after(x);
    return copies_[x] =
               create(view.op(), {source}, view.attributes, Type{DType::kBF16, x.shape()}).result();
  }

  bool has(Value x) const {
    return copies_.contains(x) || (shows_all_of_operand(x) && has(x.node()->operand(0)));
  }

 private:
  ValueMap copies_;
};

bool sums_leading_axes(const Node& node) {
  return node.is(kReduceSum) && node.result().rank() == 1 &&
         node.axes("axes").back() == node.operand(0).rank() - 2;
}

void run(Module& module, const CompileOptions& options) {
  if (options.precision == Precision::kBF16) on_each_function<narrow_products>(module, options);
}

const RegisteredPass kPass({
    .name = "narrow-products",
    .summary = "under precision bf16, give products 16-bit operands",
    .run = run,
});

}  // namespace

void narrow_products(Function& function) {
  Copies copies;
  walk(function.body, [&](Node& node) {
    if (!node.is(kContract) || node.operand(0).dtype() != DType::kF32) return;
    const Contraction c = Contraction::of(node);
    if (std::min(c.depth().bound(), c.b.elements(c.columns()).bound()) < kLeastNarrowed) return;
    for (Value& operand : node.operands) operand = copies.narrow(operand);
  });
  walk(function.body, [&](Node& node) {
    if (!sums_leading_axes(node) || !copies.has(node.operand(0))) return;
    const Value copy = copies.narrow(node.operand(0));
    const InsertionPoint before(node);
    node.operands[0] = cast(copy, DType::kF32);
  });
  eliminate_dead_code(function.body);
}

}  // namespace lmc
