#include "compiler/passes/precision/narrow_products.h"

#include <algorithm>

#include "compiler/analysis/dead_code.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/cudnn_convolution.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

bool shows_all_of_operand(Value x) { return x.made_by(kTranspose) || x.made_by(kReshape); }

class Copies {
 public:
  explicit Copies(DType dtype) : dtype_(dtype) {}

  Value narrow(Value x) {
    if (const auto found = copies_.find(x); found != copies_.end()) return found->second;
    if (!shows_all_of_operand(x)) {
      const auto point = InsertionPoint::after(x);
      return copies_[x] = cast(x, dtype_).named(x.name());
    }
    const Node& view = *x.node();
    const Value source = narrow(view.operand(0));
    const auto point = InsertionPoint::after(x);
    return copies_[x] =
               create(view.op(), {source}, view.attributes, Type{dtype_, x.shape()}).result();
  }

  bool has(Value x) const {
    return copies_.contains(x) || (shows_all_of_operand(x) && has(x.node()->operand(0)));
  }

 private:
  DType dtype_;
  ValueMap copies_;
};

bool sums_leading_axes(const Node& node) {
  return node.is(kReduceSum) && node.result().rank() == 1 &&
         node.axes("axes").back() == node.operand(0).rank() - 2;
}

void run(Module& module, const CompileOptions& options) {
  if (const std::optional<DType> dtype = short_type_of(options.precision)) {
    for (Function& function : module.functions) narrow_products(function, *dtype);
  }
}

const RegisteredPass kPass({
    .name = "narrow-products",
    .summary = "under precision bf16 or f16, give products 16-bit operands",
    .run = run,
});

}  // namespace

void narrow_products(Function& function, DType dtype) {
  Copies copies(dtype);
  rewrite(function.body, [&](Node& node) -> std::optional<Values> {
    if (!node.is(kCudnnConvolution) || node.result().dtype() != DType::kF32) return std::nullopt;
    // cuDNN's result has its operands' type, and a sum over all steps and positions outgrows f16.
    if (dtype == DType::kF16 && part_given_by(node) == ConvolutionPart::kWeight)
      return std::nullopt;
    const Values operands{copies.narrow(node.operand(0)), copies.narrow(node.operand(1))};
    const Type type{dtype, node.result().shape()};
    return Values{widened(
        create(node.op(), operands, node.attributes, type).result().named(node.result().name()))};
  });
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
