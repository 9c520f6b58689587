#include "compiler/passes/loops/sink_from_scan.h"

#include <algorithm>
#include <ranges>

#include "compiler/analysis/all_steps.h"
#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/analysis/wide_values.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/cudnn_convolution.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/runs.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/simplify/lower_contractions.h"
#include "compiler/passes/simplify/simplify.h"

namespace lmc {
namespace {

InsertionPoint behind(const Scan& scan) {
  return {*scan.node().parent(), std::next(scan.node().position())};
}

/// A body's value at every step, for use behind the loop.
Value collect(Scan scan, Value value) {
  const Value sequence = sequence_of(scan, value);
  return sequence ? sequence : scan.add_emit(value);
}

/// A carry that is only added to: next = carry + terms, with no other use of any partial sum.
class Accumulator {
 public:
  Accumulator(Scan scan, size_t index)
      : scan_(scan), index_(index), users_(find_users(scan.body())) {
    split(scan.next(index));
  }

  bool has_products() const {
    const Value carry = scan_.carry(index_);
    return !products_.empty() && std::ranges::count(others_, carry) == 1 && is_used_once(carry);
  }

  void sink_products() {
    const InsertionPoint point = behind(scan_);
    const Value final = scan_.final(index_);
    Value products;
    for (const Node* product : products_) {
      const Value term = summed_over_steps(*product);
      products = products ? products + term : term;
    }
    // The old final value is redirected everywhere, so it joins the total only after that.
    Node& total = *(products + products).node();
    replace_uses(*scan_.node().parent(), {{final, total.result().named(final.name())}});
    total.operands[0] = final;

    const InsertionPoint end(scan_.body());
    Value next = others_[0];
    for (Value term : others_ | std::views::drop(1)) next = next + term;
    scan_.next(index_) = next;
  }

 private:
  bool is_used_once(Value value) const { return users_.at(value).size() == 1; }

  Value summed_over_steps(const Node& product) const {
    if (product.is(kCudnnConvolution)) {
      const auto as_one_batch = [&](Value x) {
        Shape shape = x.shape();
        shape[0] = shape[0] * scan_.steps();
        return reshape(collect(scan_, x), shape);
      };
      const auto [input, weight, output] = ConvolutionTensors::of(product);
      return record_cudnn_convolution({as_one_batch(input), {}, as_one_batch(output)},
                                      weight.shape(), product.attributes);
    }
    const auto [a, b, result] = as_stored(product);
    const Factor all_a = a.stacked(collect(scan_, a.value));
    return contract({all_a, b.stacked(collect(scan_, b.value)), result});
  }

  /// With the left operand before its transpose, which need not be stored for each step.
  static Contraction as_stored(const Node& node) {
    Contraction c = Contraction::of(node);
    if (const Node* turn = c.a.value.made_by(kTranspose); turn && c.a.value.rank() == 2) {
      const Axes& order = turn->axes("permutation");
      c.a = {turn->operand(0), {c.a.letters[order[0]], c.a.letters[order[1]]}};
    }
    return c;
  }

  /// As the gradient of a weight does. Any other would store more for each step than it saves.
  bool sums_outer_products(const Node& node) const {
    if (node.is(kCudnnConvolution)) {
      const auto fits = [&](Value x) { return fits_cudnn(x.type().elements() * scan_.steps()); };
      return part_given_by(node) == ConvolutionPart::kWeight &&
             std::ranges::all_of(node.operands, fits);
    }
    if (!node.is(kContract)) return false;
    const Contraction c = as_stored(node);
    std::string summed = c.summed();
    std::erase_if(summed, [&](char x) { return c.a.value.shape()[c.a.letters.find(x)] == 1; });
    return !c.rows().empty() && !c.columns().empty() && c.a.letters.starts_with(summed) &&
           c.b.letters.starts_with(summed);
  }

  void split(Value sum) {
    const bool is_private = sum.node() && scan_.body().defines(sum) && is_used_once(sum);
    if (is_private && sum.made_by(kAdd)) {
      for (Value term : sum.node()->operands) split(term);
    } else if (is_private && sums_outer_products(*sum.node())) {
      products_.push_back(sum.node());
    } else {
      others_.push_back(sum);
    }
  }

  Scan scan_;
  size_t index_;
  Users users_;
  std::vector<const Node*> products_;
  Values others_;
};

bool sink_accumulated_products(Scan scan) {
  bool changed = false;
  for (size_t i = 0; i < scan.carry_count(); ++i) {
    Accumulator accumulator(scan, i);
    if (!accumulator.has_products()) continue;
    accumulator.sink_products();
    changed = true;
  }
  return changed;
}

/// Moves sums of wide formulas behind the loop, which then emits only what they are formulas of.
class WideSums {
 public:
  explicit WideSums(Scan scan) : scan_(scan), wide_(scan) {
    const auto may_stay = [&](Value x) { return !is_wide(x) || formulas_.contains(x); };
    const auto is_formula = [&](Value x) { return formulas_.contains(x); };
    const auto goes_on = [&](Value x) { return is_formula(x) || ends_.contains(x); };
    for (const Node& node : scan.body().nodes) {
      const bool matters = std::ranges::any_of(node.operands, goes_on) ||
                           std::ranges::any_of(node.results(), [&](Value x) { return is_wide(x); });
      if (!matters || !is_cheap(node)) continue;
      if (can_run_all(node) && std::ranges::all_of(node.operands, may_stay) &&
          is_wide(node.result()))
        formulas_.insert(node.result());
      const bool ends_one = Reducer::of(node) || is_product(node) || is_view(node);
      if (ends_one && std::ranges::all_of(node.operands, may_stay) &&
          std::ranges::any_of(node.operands, goes_on))
        ends_.insert(node.result());
    }
  }

  bool sink() {
    const InsertionPoint point = behind(scan_);
    for (size_t i = 0; i < scan_.carry_count(); ++i) {
      if (!is_accumulator(scan_, i)) continue;
      const Value term = scan_.next(i).node()->operand(1);
      if (!formulas_.contains(term) && !ends_.contains(term)) continue;
      const Value total = scan_.initial(i) + sum(at_every_step(term, true), {0});
      replace_uses(*scan_.node().parent(), {{scan_.final(i), total.named(scan_.final(i).name())}});
    }
    return !stacks_.empty();
  }

 private:
  bool is_wide(Value x) const { return scan_.body().defines(x) && wide_.contains(x); }

  // A matmul of narrow values is a weight's gradient, which one large matmul does better.
  bool is_cheap(const Node& node) const {
    if (!is_product(node)) return !is_opaque(node) && !node.is(kGather);
    return !repays_a_library(Contraction::of(node)) &&
           (!is_matmul(node) ||
            std::ranges::any_of(node.operands, [&](Value x) { return is_wide(x); }));
  }

  Value at_every_step(Value value, bool is_past_formulas) {
    if (const auto found = stacks_.find(value); found != stacks_.end()) return found->second;
    const bool is_formula = formulas_.contains(value);
    if (!is_formula && !(is_past_formulas && ends_.contains(value))) return collect(scan_, value);
    const Value stack = over_all_steps(scan_, *value.node(),
                                       [&](Value x) { return at_every_step(x, !is_formula); });
    return stacks_[value] = stack;
  }

  Scan scan_;
  WideValues wide_;
  ValueSet formulas_;  // wide, and computed from narrow values alone
  ValueSet ends_;      // their sums, and views of those
  ValueMap stacks_;
};

/// What the loop must compute: all that feeds a carry, or an op that cannot leave.
ValueSet find_pinned(const Scan& scan, const Leaving& leaving) {
  ValueSet pinned;
  for (size_t i = 0; i < scan.carry_count(); ++i) pinned.insert(scan.next(i));
  for (const Node& node : scan.body().nodes | std::views::reverse) {
    if (can_run_over_all_steps(scan, node) && !pinned.contains(node.result()) && leaving.may(node))
      continue;
    pinned.insert(node.results().begin(), node.results().end());
    for (Value input : inputs(node)) pinned.insert(input);
  }
  return pinned;
}

bool sums_products(const Node& node) {
  return node.is(kContract) && has_axis(node, AxisUse::Kind::kReduced);
}

// It costs nothing outside, and inside it hides the axis of heads.
bool regroups(const Node& node) { return node.is(kReshape) && !changes_only_ones(node); }

bool sink_once(Function& function) {
  bool changed = false;
  for (Scan scan : scans_inside_out(function.body)) {
    if (keeps_its_work(scan.node())) continue;
    changed |= WideSums(scan).sink() || sink_emitted_work(scan, {sums_products}) ||
               sink_accumulated_products(scan) || sink_emitted_work(scan, {regroups, is_view});
  }
  return changed;
}

const RegisteredPass kPass({
    .name = "sink-from-scan",
    .summary = "move products that no later step waits for behind the loop",
    .run = on_each_function<sink_from_scan>,
});

}  // namespace

bool sink_emitted_work(Scan scan, const Leaving& leaving) {
  const InsertionPoint point = behind(scan);
  const ValueSet pinned = find_pinned(scan, leaving);
  ValueMap sunk;
  const auto is_sunk = [&](Value value) { return sunk.contains(value); };
  const auto stacked = [&](Value x) { return is_sunk(x) ? sunk.at(x) : collect(scan, x); };
  for (const Node& node : scan.body().nodes) {
    if (node.results().empty() || pinned.contains(node.result())) continue;
    if (!leaving.wants_to(node) && std::ranges::none_of(node.operands, is_sunk)) continue;
    const Value result = over_all_steps(scan, node, stacked);
    sunk[node.result()] = result.named(node.result().name());
  }
  ValueMap replacements;
  for (size_t i = 0; i < scan.emit_count(); ++i) {
    if (is_sunk(scan.emit(i))) replacements[scan.stacked(i)] = sunk.at(scan.emit(i));
  }
  replace_uses(*scan.node().parent(), replacements);
  return !sunk.empty();
}

void sink_from_scan(Function& function) {
  if (awaits_differentiation(function.body)) return;
  // What leaves an inner loop may, once tidied, leave the outer one too.
  while (sink_once(function)) simplify(function);
}

}  // namespace lmc
