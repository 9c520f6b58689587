#include "compiler/passes/pad_products.h"

#include <algorithm>

#include "compiler/fusion/storage.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/eliminate_dead_code.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

constexpr int64_t kLeastRowBytes = 16;
constexpr int64_t kCacheLineBytes = 128;
constexpr double kMostGrowth = 1.3;

bool is_transposed(Value x) { return x.rank() == 2 && x.made_by(kTranspose); }

Shape with_last(Shape shape, const Dim& extent) {
  shape.back() = extent;
  return shape;
}

Value unpad(Value padded, const Shape& shape) {
  for (int64_t axis = 0; axis < padded.rank(); ++axis) padded = slice(padded, axis, 0, shape[axis]);
  return padded;
}

// Views stay outermost here too.
Value unpad_below_transpose(Value padded, const Shape& shape) {
  if (!is_transposed(padded) || padded.shape() == shape) return unpad(padded, shape);
  return transpose(unpad(padded.node()->operand(0), {shape[1], shape[0]}));
}

class Padder {
 public:
  Padder(Function& function, DType dtype) : body_(function.body), dtype_(dtype) {}

  void run() {
    std::vector<Node*> products;
    walk(body_, [&](Node& node) {
      if (node.is(kMatmul) && node.operand(0).dtype() == dtype_ && is_opaque(node))
        products.push_back(&node);
    });
    for (Node* product : products) pad_product(*product);
    for (const auto& [copy, padded] : copies_) read_through_padded(copy, padded);
    eliminate_dead_code(body_);
  }

 private:
  Dim least_aligned(const Dim& extent) const {
    return round_up(extent.extent(), kLeastRowBytes / byte_size(dtype_));
  }

  // Only 16-bit operands are copies anyway, so only they are padded further than they must be.
  Dim aligned(const Dim& extent) const {
    for (int64_t bytes = kCacheLineBytes; dtype_ == DType::kBF16 && bytes > kLeastRowBytes;
         bytes /= 2) {
      const int64_t wide = round_up(extent.extent(), bytes / byte_size(dtype_));
      if (static_cast<double>(wide) <= kMostGrowth * static_cast<double>(extent.extent()))
        return wide;
    }
    return least_aligned(extent);
  }

  // One row's time is that of reading the matrix, and an output is best written where it lies. Such
  // products still share the matrix's copy with the others.
  Value part_to_read(const Node& node, Value wide_b) const {
    const Shape& own = node.operand(1).shape();
    const bool is_one_row = node.operand(0).type().elements() == own[0];
    if (!is_one_row && std::ranges::count(body_.yields, node.result()) == 0) return wide_b;
    Dim k = wide_b.shape()[0];
    if (is_one_row && k != own[0]) k = least_aligned(own[0]);
    const auto point = InsertionPoint::after(wide_b);
    return unpad_below_transpose(wide_b, {k, least_aligned(own[1])});
  }

  // Only extents that run along memory matter.
  void pad_product(Node& node) {
    const Value a = node.operand(0);
    const Value b = node.operand(1);
    const Dim rows = !is_transposed(a) || is_transposed(b) ? aligned(b.shape()[0]) : b.shape()[0];
    const Value copy = padded(b, {rows, aligned(b.shape()[1])});
    if (const Node* scan = node.parent()->owner; scan && is_persistent(*scan)) {
      const auto point = InsertionPoint::after(copy);
      node.operands[1] = unpad(copy, b.shape());
      return;
    }
    const Value wide_b = part_to_read(node, copy);
    const Dim k = wide_b.shape()[0];
    Shape shape = with_last(a.shape(), k);
    if (is_transposed(a)) shape[0] = aligned(shape[0]);
    const Value wide_a = padded(a, shape);
    if (wide_a == a && wide_b == b) return;
    const InsertionPoint point(node);
    const Value result = node.result();
    const Value wide = matmul(wide_a, wide_b).named(result.name());
    if (k != b.shape()[0]) wide.node()->attributes["terms"] = b.shape()[0].extent();
    replace_uses(body_, {{result, unpad(wide, result.shape())}});
  }

  // Views stay outermost, so that all products of one tensor share one padded copy.
  Value padded(Value x, const Shape& shape) {
    if (x.shape() == shape) return x;
    if (is_transposed(x)) {
      const Value source = padded(x.node()->operand(0), {shape[1], shape[0]});
      const auto point = InsertionPoint::after(source);
      return transpose(source);
    }
    if (const Node* view = x.made_by(kReshape);
        view && with_last(x.shape(), shape.back()) == shape) {
      if (const Shape& from = view->operand(0).shape();
          !from.empty() && from.back() == x.shape().back()) {
        const Value source = padded(view->operand(0), with_last(from, shape.back()));
        const auto point = InsertionPoint::after(source);
        return reshape(source, shape);
      }
    }
    const auto point = InsertionPoint::after(x);
    const Value result = pad(x, shape).named(x.name());
    if (x.made_by(kCast)) copies_[x] = result;  // Of several, this one now comes first.
    return result;
  }

  // A 16-bit copy is then stored only once.
  void read_through_padded(Value copy, Value padded) {
    const auto point = InsertionPoint::after(padded);
    const Value inside = unpad(padded, copy.shape());
    walk(body_, [&](Node& node) {
      if (!node.is(kPad)) std::ranges::replace(node.operands, copy, inside);
    });
  }

  Region& body_;
  DType dtype_;
  ValueMap copies_;
};

void run(Module& module, const CompileOptions& options) {
  for (Function& function : module.functions) {
    if (options.precision == Precision::kBF16) pad_products(function, DType::kBF16);
    if (options.precision == Precision::kTF32) pad_products(function, DType::kF32);
  }
}

const RegisteredPass kPass({
    .name = "pad-products",
    .summary = "pad the rows of products to the alignment that tensor cores need",
    .run = run,
});

}  // namespace

void pad_products(Function& function, DType dtype) { Padder(function, dtype).run(); }

}  // namespace lmc
