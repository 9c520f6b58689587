#include "compiler/passes/precision/narrow_residuals.h"

#include <algorithm>

#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/dead_code.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/analysis/wide_values.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

bool saturates(const Node& node) {
  return node.op().is_bounded && node.op().gradient && node.result().dtype() == DType::kF32;
}

bool is_rounded(Value x) { return is_short_float(x.dtype()); }

/// Whether a small error in the slice makes only small errors.
bool is_read_smoothly(Value slice) {
  return std::ranges::all_of(with_dependents({slice}, *slice.region()),
                             [](Value x) { return !x.node() || x.node()->op().gradient; });
}

/// Follows the error of a rounded slice through the body that reads it.
class Rounding {
 public:
  explicit Rounding(Value slice)
      : scan_(*slice.region()->owner), fed_(fed_by_carries(scan_)), rounded_{slice} {
    Values nexts;
    for (size_t i = 0; i < scan_.carry_count(); ++i) {
      if (!is_accumulator(scan_, i)) nexts.push_back(scan_.next(i));
    }
    carried_ = reachable(nexts, [&](Value x) {
      return x.node() && fed_.contains(x) && !is_rounded(x) ? inputs(*x.node()) : Values();
    });
  }

  bool is_harmless() {
    return std::ranges::all_of(scan_.body().nodes, [&](const Node& node) { return passes(node); });
  }

 private:
  bool passes(const Node& node) {
    const auto is_coarse = [&](Value x) { return is_rounded(x) || coarse_.contains(x); };
    const auto has_error = [&](Value x) { return rounded_.contains(x); };
    const bool is_sum = node.is(kAdd) || node.is(kSubtract);
    const bool keeps_digits = saturates(node) || node.op().linear != Linear::kNowhere;
    if (keeps_digits && (is_sum ? std::ranges::all_of(node.operands, is_coarse)
                                : std::ranges::any_of(node.operands, is_coarse)))
      coarse_.insert(node.result());
    if (std::ranges::none_of(inputs(node), has_error) || saturates(node)) return true;
    // A factor from one carry to the next would compound.
    if (fed_.contains(node.result()))
      return node.is(kMultiply) && !carried_.contains(node.result());
    rounded_.insert(node.result());
    // A sum may cancel, which costs nothing more if its other term is rounded already.
    const auto is_rounded_anyway = [&](Value x) { return has_error(x) || is_coarse(x); };
    return is_sum ? std::ranges::all_of(node.operands, is_rounded_anyway)
                  : node.is(kMultiply) || node.is(kCast) || node.is(kSelect) || is_view(node);
  }

  Scan scan_;
  ValueSet fed_;
  ValueSet carried_;  // lead to the next carries with all their digits
  ValueSet coarse_;   // have a rounding's error in any case
  ValueSet rounded_;  // get one from the slice
};

/// The slices of the stack, if scans beside its own read it smoothly and nothing else reads it.
Values smooth_readers(Value stack, const Users& users) {
  Values slices;
  for (Node* user : users.at(stack)) {
    if (!user || !user->is(kScan) || user->parent() != stack.region()) return {};
    const auto place = std::ranges::find(user->operands, stack) - user->operands.begin();
    slices.push_back(user->body->arguments().at(place));
    if (place < user->integer("carries") || !is_read_smoothly(slices.back())) return {};
  }
  return slices;
}

/// Saves a value in 16 bits. Each slice becomes `function` of it, or else the value itself.
void save_rounded(Scan scan, Value value, const OpDef* function, const Values& slices,
                  DType dtype) {
  const InsertionPoint end(scan.body());
  const Value stack = scan.add_emit(cast(value, dtype));
  for (const Value slice : slices) {
    Region& body = *slice.region();
    const InsertionPoint start(body, body.nodes.begin());
    const Value saved = widened(Scan(*body.owner).add_sequence(stack));
    replace_uses(body,
                 {{slice, (function ? elementwise(*function, saved) : saved).named(slice.name())}});
  }
}

void narrow(Function& function, DType dtype, bool wants_gates) {
  const Users users = find_users(function.body);
  for (Node& node : function.body.nodes) {
    if (!node.is(kScan) || is_on_chip(node)) continue;
    const Scan scan(node);
    for (size_t i = scan.emit_count(); i-- > 0;) {
      const Value emit = scan.emit(i);
      const bool is_gate = emit.node() && saturates(*emit.node());
      if (emit.dtype() != DType::kF32 || is_gate != wants_gates) continue;
      const Values slices = smooth_readers(scan.stacked(i), users);
      if (slices.empty()) continue;
      if (is_gate) {
        save_rounded(scan, emit.node()->operand(0), &emit.node()->op(), slices, dtype);
      } else if (std::ranges::all_of(slices, [](Value x) { return Rounding(x).is_harmless(); })) {
        save_rounded(scan, emit, nullptr, slices, dtype);
      }
    }
  }
  eliminate_dead_code(function.body);
}

void run(Module& module, const CompileOptions& options) {
  const std::optional<DType> dtype = short_type_of(options.precision);
  if (!dtype || options.later.empty()) return;
  for (Function& function : module.functions) narrow_residuals(function, *dtype);
}

const RegisteredPass kPass({
    .name = "narrow-residuals",
    .summary = "in a 16-bit plan of two calls, save what a scan's gradient needs in 16 bits",
    .run = run,
});

}  // namespace

void narrow_residuals(Function& function, DType dtype) {
  eliminate_dead_code(function.body);
  narrow(function, dtype, /*wants_gates=*/true);
  narrow(function, dtype, /*wants_gates=*/false);
}

}  // namespace lmc
