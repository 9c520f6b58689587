#include "compiler/passes/ranks/divide_batch.h"

#include <algorithm>

#include "compiler/analysis/dataflow.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/collectives.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/prepare/bind_dimensions.h"
#include "compiler/passes/ranks/batch_rows.h"
#include "support/error.h"

namespace lmc {
namespace {

/// Looks at a function while its batch is symbolic, and changes it once that is bound.
class Divider {
 public:
  Divider(Function& function, const Shard& shard, int64_t rows)
      : body_(function.body), shard_(shard), rows_(rows), meetings_(find_meetings(function, rows)) {
    for (Value value : all_values(body_)) {
      if (const std::optional<size_t> axis = batch_axis(value.type())) {
        axes_[value] = static_cast<int64_t>(*axis);
      }
    }
    if (axes_.empty() || rows >= shard.ranks) return;
    throw Error(
        "a batch of {} cannot be divided among {} ranks\n"
        "  to fix: start fewer ranks, or give a larger --dim batch=N",
        counted(rows, "row"), shard.ranks);
  }

  void divide() {
    for (Value sum : meetings_.partial_sums) complete(sum);
    for (Node* scatter : meetings_.scatters) gather_rows(*scatter);
    rewrite(body_, [this](Node& node) { return in_whole_batch(node); });
  }

 private:
  void complete(Value partial) {
    const Users users = find_users(body_);
    const auto point = InsertionPoint::after(partial);
    // A sum of many ranks' terms would lose too much in 16 bits.
    const Value sum = all_reduce({widened(partial)})[0].named(partial.name());
    const Value whole = cast(sum, partial.dtype());
    for (Node* user : users.at(partial)) {
      if (user) std::ranges::replace(user->operands, partial, whole);
    }
    std::ranges::replace(body_.yields, partial, whole);
    for (Scan scan : scans_inside_out(body_)) {
      std::ranges::replace(scan.body().yields, partial, whole);
    }
  }

  // Every rank sends as many, so a smaller share is filled up with zeros to add to row 0.
  void gather_rows(Node& scatter) const {
    const int64_t own = scatter.operand(1).type().elements().extent();
    const int64_t sent = own / shard_.share_of(rows_) * shard_.largest_share_of(rows_);
    const auto from_all_ranks = [&](Value x, const Shape& row) {
      const auto point = InsertionPoint::after(x);
      Values parts{reshape(x, joined({own}, row))};
      if (sent > own) parts.push_back(zeros({x.dtype(), joined({sent - own}, row)}));
      return all_gather(concat(parts, 0), shard_.ranks).named(x.name());
    };
    scatter.operands[1] = from_all_ranks(scatter.operand(1), {});
    scatter.operands[2] =
        from_all_ranks(scatter.operand(2), without_first(scatter.result().shape()));
  }

  // Only the elements in the slice are ever computed.
  std::optional<Values> in_whole_batch(const Node& node) const {
    if (!(node.is(kRandom) || node.is(kIota)) || !axes_.contains(node.result())) return {};
    const int64_t axis = axes_.at(node.result());
    if (node.is(kIota) && node.integer("axis") != axis) return {};
    Type type = node.result().type();
    type.shape[axis] = rows_;
    const Value whole = create(node.op(), node.operands, node.attributes, type).result();
    return Values{slice(whole, axis, shard_.first_of(rows_), shard_.share_of(rows_))};
  }

  Region& body_;
  Shard shard_;
  int64_t rows_;
  Meetings meetings_;
  std::unordered_map<Value, int64_t> axes_;
};

void require_divisible_globals(const Module& module) {
  if (!module.dimensions.contains(kBatch)) {
    throw Error("ranks divide the dimension '{}', and the model has none", kBatch);
  }
  for (const Global& global : module.globals) {
    if (!batch_axis(global.type)) continue;
    if (global.kind == Global::Kind::kState && global.fill.kind == Fill::Kind::kConstant) continue;
    throw Error(
        "ranks cannot divide the {} @{} ({}): only state that starts as a constant can have a row "
        "for each of the batch's",
        global.kind, global.name, global.type);
  }
}

void run(Module& module, const CompileOptions& options) {
  if (!options.shard) return;
  bind_all_but_batch(module, options.dimensions);
  divide_batch(module, *options.shard);
}

const RegisteredPass kPass({
    .name = "divide-batch",
    .summary = "under --rank, keep one rank's rows of the batch, and insert collectives",
    .run = run,
});

}  // namespace

void divide_batch(Module& module, const Shard& shard) {
  require_divisible_globals(module);
  const int64_t rows = module.dimensions.at(kBatch);
  std::vector<Divider> dividers;
  dividers.reserve(module.functions.size());
  for (Function& function : module.functions) dividers.emplace_back(function, shard, rows);
  bind_dimensions(module, {{kBatch, shard.share_of(rows)}});
  module.dimensions[kBatch] = rows;
  for (Divider& divider : dividers) divider.divide();
}

}  // namespace lmc
