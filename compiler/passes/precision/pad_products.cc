#include "compiler/passes/precision/pad_products.h"

#include <algorithm>

#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/dead_code.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/collectives.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"
#include "compiler/passes/pass.h"
#include "support/arithmetic.h"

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

// The leading part of a padded matrix. A transpose stays outermost.
Value trimmed(Value matrix, const Shape& shape) {
  if (matrix.shape() == shape) return matrix;
  const auto point = InsertionPoint::after(matrix);
  if (!is_transposed(matrix)) return unpad(matrix, shape);
  return transpose(unpad(matrix.node()->operand(0), {shape[1], shape[0]}));
}

// Whether it is a view of an input or a global.
bool is_given(Value x) {
  x = base_of(x);
  return x.node() ? x.node()->is(kLoad) : !x.region()->owner;
}

class Padder {
 public:
  Padder(Function& function, DType dtype) : body_(function.body), dtype_(dtype) {}

  void run() {
    std::vector<Node*> products;
    leaving_.insert(body_.yields.begin(), body_.yields.end());
    walk(body_, [&](Node& node) {
      if (node.is(kAllReduce)) leaving_.insert(node.operands.begin(), node.operands.end());
      const Node* scan = node.parent()->owner;
      if (scan && is_on_chip(*scan)) return;
      if (is_matmul(node) && node.operand(0).dtype() == dtype_ && is_opaque(node))
        products.push_back(&node);
    });
    for (Node* product : products) pad_product(*product);
    for (const auto& [copy, padded] : copies_) read_through_padded(copy, padded);
    eliminate_dead_code(body_);
  }

 private:
  // A bounded extent stays as it is, since no polynomial rounds it up.
  Dim aligned(const Dim& extent) const {
    if (!extent.is_static()) return extent;
    return round_up(extent.extent(), kLeastRowBytes / byte_size(dtype_));
  }

  // The extent in memory. Only operands that are 16-bit copies anyway grow further than they must.
  Dim stored(const Node& product, const Dim& extent) const {
    if (!extent.is_static() || !is_short_float(dtype_) ||
        std::ranges::any_of(product.operands, is_given))
      return aligned(extent);
    const double most = kMostGrowth * static_cast<double>(extent.extent());
    for (int64_t bytes = kCacheLineBytes; bytes > kLeastRowBytes; bytes /= 2) {
      const int64_t wide = round_up(extent.extent(), bytes / byte_size(dtype_));
      if (static_cast<double>(wide) <= most) return wide;
    }
    return aligned(extent);
  }

  // Only extents that run along memory matter.
  void pad_product(Node& node) {
    const Value a = node.operand(0);
    const Value b = node.operand(1);
    const Dim depth = b.shape()[0];
    const Dim width = b.shape()[1];
    const bool pads_depth = !is_transposed(a) || is_transposed(b);
    Value wide_b = padded(b, {pads_depth ? stored(node, depth) : depth, stored(node, width)});
    if (const Node* scan = node.parent()->owner; scan && has_own_kernel(*scan)) {
      const auto point = InsertionPoint::after(wide_b);
      node.operands[1] = unpad(wide_b, b.shape());
      return;
    }
    // One row's time is that of reading the matrix, and a result that leaves should be small.
    const bool is_one_row = a.type().elements() == depth;
    const bool is_tight = is_one_row || leaving_.contains(node.result());
    const Dim k = is_one_row && pads_depth ? aligned(depth) : wide_b.shape()[0];
    if (is_tight) wide_b = trimmed(wide_b, {k, aligned(width)});
    Shape shape = with_last(a.shape(), k);
    if (is_transposed(a)) shape[0] = stored(node, shape[0]);
    Value wide_a = padded(a, shape);
    if (is_tight && is_transposed(a)) wide_a = trimmed(wide_a, {aligned(a.shape()[0]), k});
    if (wide_a == a && wide_b == b) return;
    const InsertionPoint point(node);
    const Value result = node.result();
    const Value wide = matmul(wide_a, wide_b).named(result.name());
    if (k != depth) wide.node()->notes.terms = depth.extent();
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
  ValueSet leaving_;  // outputs, and what the ranks sum
};

void run(Module& module, const CompileOptions& options) {
  for (Function& function : module.functions) {
    for (const ElementType& type : element_types()) {
      if (short_type_of(options.precision) && is_short_float(type.dtype))
        pad_products(function, type.dtype);
    }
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
