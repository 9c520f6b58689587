#include "compiler/passes/ranks/sum_with_padding.h"

#include <algorithm>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/collectives.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/ranks/batch_rows.h"

namespace lmc {
namespace {

constexpr int64_t kElementsPerPadding = 8;

/// The product that `value` is all of but for a margin, or else `value`.
Value with_padding(Value value) {
  Value whole = value;
  while (whole.made_by(kSlice) && whole.node()->integer("start") == 0) {
    whole = whole.node()->operand(0);
  }
  const int64_t own = value.type().bytes();
  const bool is_margin = whole.type().bytes() - own <= own / kElementsPerPadding;
  return matmul_of(whole) && is_margin ? whole : value;
}

void run(Module& module, const CompileOptions& options) {
  const auto batch = module.dimensions.find(kBatch);
  if (!options.shard || batch == module.dimensions.end()) return;
  if (batch->second % options.shard->ranks != 0) return;
  on_each_function<sum_with_padding>(module, options);
}

const RegisteredPass kPass({
    .name = "sum-with-padding",
    .summary = "under --rank, sum a padded product over the ranks without a copy",
    .run = run,
});

}  // namespace

void sum_with_padding(Function& function) {
  rewrite(function.body, [](Node& node) -> std::optional<Values> {
    if (!node.is(kAllReduce)) return std::nullopt;
    Values terms(node.operands.size());
    std::ranges::transform(node.operands, terms.begin(), with_padding);
    if (terms == node.operands) return std::nullopt;
    Values sums = all_reduce(terms);
    for (Value& sum : sums) {
      const Value old = node.result(sum.index());
      sum.named(old.name());
      for (int64_t axis = 0; axis < old.rank(); ++axis)
        sum = slice(sum, axis, 0, old.shape()[axis]);
    }
    return sums;
  });
}

}  // namespace lmc
