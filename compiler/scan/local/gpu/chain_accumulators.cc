#include "compiler/scan/local/gpu/chain_accumulators.h"

#include "compiler/analysis/constants.h"
#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/dead_code.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/analysis/wide_values.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

constexpr int64_t kLeastRegisters = 4;

void chain(Scan outer) {
  const Users users = find_users(outer.body());
  const int64_t least = kLeastRegisters * outer.node().notes.choice.value().threads.value();
  for (size_t i = 0; i < outer.carry_count(); ++i) {
    if (!is_accumulator(outer, i)) continue;
    const Value part = outer.next(i).node()->operand(1);
    if (!part.made_by(kScan) || part.region() != &outer.body() || users.at(part).size() != 1 ||
        part.type().elements().bound() < least)
      continue;
    const Scan inner(*part.node());
    if (part.index() >= inner.carry_count() || !is_zero(inner.initial(part.index())) ||
        !is_accumulator(inner, part.index()))
      continue;
    inner.initial(part.index()) = outer.carry(i);
    outer.next(i) = part;
  }
}

const RegisteredPass kPass({
    .name = "chain-accumulators",
    .summary = "have a large sum of a local nest go on from span to span",
    .run = on_each_function<chain_accumulators>,
});

}  // namespace

void chain_accumulators(Function& function) {
  for (const Scan scan : scans_inside_out(function.body)) {
    if (is_on_chip(scan.node())) chain(scan);
  }
  eliminate_dead_code(function.body);
}

}  // namespace lmc
