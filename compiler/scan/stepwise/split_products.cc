#include "compiler/scan/stepwise/split_products.h"

#include <algorithm>

#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/dead_code.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/bounds.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"
#include "compiler/passes/pass.h"
#include "support/arithmetic.h"

namespace lmc {
namespace {

constexpr int64_t kTileRows = 64;
constexpr int64_t kTileColumns = 128;
constexpr int64_t kMostParts = 8;
constexpr int64_t kLeastDepth = 512;
constexpr int64_t kAlignedBytes = 16;

int64_t count_parts(const Node& product, const CompileOptions& options) {
  const DType dtype = product.operand(0).dtype();
  if (!is_short_float(dtype) || product.result().rank() != 2 ||
      !product.operand(1).type().elements().is_static())
    return 1;
  const Extents result = bounds_of(product.result().shape());
  const int64_t tiles = ceil_div(result[0], kTileRows) * ceil_div(result[1], kTileColumns);
  const int64_t depth = product.operand(1).shape()[0].extent();
  // A single row is a sum by now, or bound by memory.
  if (result[0] == 1 || tiles == 0) return 1;
  int64_t parts =
      std::min({options.target.multiprocessors / tiles, depth / kLeastDepth, kMostParts});
  while (parts > 1 && depth * byte_size(dtype) % (parts * kAlignedBytes) != 0) --parts;
  return parts;
}

// The first `columns` of each part, added up.
Value total(Value partial, int64_t parts, const Dim& columns) {
  const int64_t width = partial.shape()[1].extent() / parts;
  Value sum = slice(partial, 1, 0, columns);
  for (int64_t part = 1; part < parts; ++part) sum = sum + slice(partial, 1, part * width, columns);
  return sum;
}

bool is_first_columns_of(Value value, Value whole) {
  const Node* part = value.made_by(kSlice);
  return value == whole || (part && part->operand(0) == whole && part->integer("axis") == 1 &&
                            part->integer("start") == 0);
}

void carry_parts(Scan scan, size_t index, Value partial, int64_t parts) {
  const Dim columns = scan.carry(index).shape()[1];
  const InsertionPoint before(scan.node());
  const size_t wide = scan.add_carry(pad(scan.initial(index), partial.shape()));
  scan.next(wide) = partial;
  const auto replace = [&](Value whole, Value in_parts) {
    const auto point = InsertionPoint::after(in_parts);
    replace_uses(*whole.region(), {{whole, total(in_parts, parts, columns).named(whole.name())}});
  };
  replace(scan.carry(index), scan.carry(wide));
  replace(scan.final(index), scan.final(wide));
  scan.erase_carry(index);
}

void split(Scan scan, Node& product, int64_t parts) {
  const Value whole = product.result();
  const InsertionPoint point(product);
  const Value partial =
      partial_products(product.operand(0), product.operand(1), parts).named(whole.name());
  for (size_t i = scan.carry_count(); i-- > 0;) {
    if (is_first_columns_of(scan.next(i), whole)) carry_parts(scan, i, partial, parts);
  }
  replace_uses(scan.body(), {{whole, total(partial, parts, whole.shape()[1])}});
}

void run(Module& module, const CompileOptions& options) {
  for (Function& function : module.functions) split_products(function, options);
}

const RegisteredPass kPass({
    .name = "split-products",
    .summary = "split a deep, narrow product in a stepwise scan",
    .run = run,
});

}  // namespace

void split_products(Function& function, const CompileOptions& options) {
  if (!options.target.is_cuda()) return;
  for (Scan scan : scans_inside_out(function.body)) {
    if (has_own_kernel(scan.node())) continue;
    for (Node& node : scan.body().nodes) {
      const int64_t parts = is_matmul(node) ? count_parts(node, options) : 1;
      if (parts > 1) split(scan, node, parts);
    }
  }
  eliminate_dead_code(function.body);
}

}  // namespace lmc
