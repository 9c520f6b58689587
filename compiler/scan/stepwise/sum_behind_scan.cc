#include "compiler/scan/stepwise/sum_behind_scan.h"

#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/dead_code.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

/// What the carry adds at each step, if that is all that it does. Else null.
Value term_of(Scan scan, size_t index) {
  Users users = find_users(scan.body());
  const Value carry = scan.carry(index);
  const Node* add = scan.next(index).made_by(kAdd);
  if (!add || users[carry].size() != 1 || users[add->result()].size() != 1) return {};
  return add->operand(0) == carry ? add->operand(1) : Value();
}

/// The stacked result that holds the value, perhaps in 16 bits or padded. Else null.
Value emitted_copy(Scan scan, Value value, Precision precision) {
  for (size_t i = 0; i < scan.emit_count(); ++i) {
    Value source = scan.emit(i);
    if (source.made_by(kPad)) source = source.node()->operand(0);
    const bool is_narrowed = source.made_by(kCast) && source.dtype() == short_type_of(precision);
    if (source == value || (is_narrowed && source.node()->operand(0) == value))
      return scan.stacked(i);
  }
  return {};
}

void sum_behind(Scan scan, size_t index, Precision precision) {
  const Value term = term_of(scan, index);
  Value all = term ? emitted_copy(scan, term, precision) : Value();
  if (!all) return;
  const auto point = InsertionPoint::after(all);
  for (int64_t axis = 0; axis < term.rank(); ++axis)
    all = slice(all, axis + 1, 0, term.shape()[axis]);
  const Value total = scan.initial(index) + sum(cast(all, term.dtype()), {0});
  replace_uses(*scan.node().parent(), {{scan.final(index), total.named(scan.final(index).name())}});
}

void run(Module& module, const CompileOptions& options) {
  for (Function& function : module.functions) sum_behind_scan(function, options.precision);
}

const RegisteredPass kPass({
    .name = "sum-behind-scan",
    .summary = "sum what a stepwise scan emits behind it, not at each step",
    .run = run,
});

}  // namespace

void sum_behind_scan(Function& function, Precision precision) {
  for (Scan scan : scans_inside_out(function.body)) {
    if (has_own_kernel(scan.node())) continue;
    for (size_t i = 0; i < scan.carry_count(); ++i) sum_behind(scan, i, precision);
  }
  eliminate_dead_code(function.body);
}

}  // namespace lmc
