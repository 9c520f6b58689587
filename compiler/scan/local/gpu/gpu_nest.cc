#include "compiler/scan/local/gpu/gpu_nest.h"

#include <algorithm>

#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/dead_code.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/origin.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/loops/hoist_from_scan.h"
#include "compiler/passes/loops/sink_from_scan.h"
#include "compiler/passes/memory/recompute_in_spans.h"
#include "compiler/passes/simplify/eliminate_common_subexpressions.h"
#include "compiler/passes/simplify/lower_contractions.h"
#include "compiler/scan/local/gpu/block_plan.h"
#include "compiler/scan/local/nest.h"
#include "compiler/scan/strategy.h"

namespace lmc {
namespace {

/// Accepts a node whose values are no larger than a step's inputs and outputs.
std::function<bool(const Node&)> is_small_in(Scan scan) {
  return [scan, most = largest_moved(scan)](const Node& node) {
    const auto is_small = [&](Value x) {
      return !scan.body().defines(x) || x.type().elements().bound() <= most;
    };
    return is_small(node.result()) && std::ranges::all_of(node.operands, is_small);
  };
}

/// sigmoid(x)[:n] becomes sigmoid(x[:n]), so that only the slice has to leave the loop.
void slice_inputs_first(Scan scan) {
  const ValueSet fed = fed_by_carries(scan);
  rewrite(scan.body(), [&](Node& node) -> std::optional<Values> {
    if (!node.is(kSlice) || node.parent() != &scan.body() || fed.contains(node.result()))
      return std::nullopt;
    ValueMap parts;
    const std::function<Value(Value)> part_of = [&](Value whole) {
      if (parts.contains(whole)) return parts.at(whole);
      const Node* source = whole.node();
      const bool is_formula = source && scan.body().defines(whole) && source->op().is_elementwise();
      Values operands{whole};
      if (is_formula) operands = source->operands;
      for (Value& x : operands) x = is_formula ? part_of(x) : x;
      const Node& like = is_formula ? *source : node;
      const Type type{whole.dtype(), node.result().shape()};
      return parts[whole] = create(like.op(), operands, like.attributes, type).result();
    };
    return Values{part_of(node.operand(0))};
  });
}

/// Erases the emits that nothing reads, and what only they need.
void drop_unread_emits(Scan scan, const Values& wanted) {
  const ValueSet read =
      reachable(wanted, [](Value x) { return x.made_by(kScan) ? Values() : sources(x); });
  for (size_t i = scan.emit_count(); i-- > 0;) {
    if (!read.contains(scan.stacked(i))) scan.erase_emit(i);
  }
  eliminate_dead_code(scan.body());
}

/// A copy of the scan with only what its blocks should run. `results` get what replaces the scan's.
Scan copy_for_blocks(Scan whole, Values& results) {
  ValueMap copies;
  const Scan scan(clone(whole.node(), copies));
  eliminate_dead_code(scan.body());
  // Sinking replaces the uses of a stack, so each needs one.
  std::vector<const Node*> readers;
  for (const Value result : scan.node().results())
    readers.push_back(&create(kReshape, {result}, {}, result.type()));
  const ValueSet fed = fed_by_carries(scan);  // The rest goes in front of the loop.
  const auto is_better_behind = [&](const Node& node) {
    return fed.contains(node.result()) && (regroups(node) || is_matmul(node));
  };
  sink_emitted_work(scan, {is_better_behind, is_small_in(scan)});
  for (const Node* reader : readers) results.push_back(reader->result());
  drop_unread_emits(scan, results);
  slice_inputs_first(scan);
  hoist_sequence_work(scan, {regroups, is_small_in(scan)});
  trim(scan);
  write_products_as_sums(scan);
  merge_equal_nodes(scan.body());
  return scan;
}

void require_formulas(Scan scan) {
  if (scan.carry_count() == 0) throw Unfit("it has no carry");
  if (scan.steps() == 0 || may_vanish(scan.steps())) throw Unfit("it may have no steps");
  walk(scan.body(), [](const Node& node) {
    // The gradient of a gather is a scatter.
    if ((is_opaque(node) && !node.is(kScan)) || node.is(kGather))
      throw Unfit("its body holds {}", as_written(node));
  });
  for (const Value value : all_values(scan.body())) {
    if (value.type().elements() == 0) throw Unfit("{} has no elements", as_written(value));
  }
}

double stepwise_microseconds(Scan scan, const CompileOptions& options) {
  double bytes = 0;
  for (size_t i = 0; i < scan.carry_count(); ++i)
    bytes += static_cast<double>(sizeof(float) * scan.carry(i).type().elements().bound());
  const Strategy& stepwise = find_strategy(ScanChoice::kStepwise);
  return stepwise.propose(ScanForm(scan), options).front().microseconds +
         static_cast<double>(scan.steps().bound()) * options.target.costs.moving(2 * bytes);
}

Values in_shared_spans(Scan part, const BlockPlan& plan) {
  const Values results = in_spans(part, plan.span);
  for (Node& spans : part.node().parent()->nodes) {
    if (!spans.is(kScan) || &spans == &part.node()) continue;
    spans.notes.recomputes = plan.recomputes;
    const Scan steps(spans.body->nodes.back());
    const Values& arguments = steps.body().arguments();
    const ValueSet varying = with_dependents({arguments.begin(), arguments.end()}, steps.body());
    const Leaving small_work{
        [&](const Node& node) { return !is_view(node) && varying.contains(node.result()); },
        is_small_in(steps)};
    hoist_sequence_work(steps, small_work);
    eliminate_dead_code(steps.body());
    sink_emitted_work(steps, small_work);
  }
  return results;
}

}  // namespace

bool is_dense_cell(Scan scan, Precision precision) {
  const ValueSet fed = fed_by_carries(scan);
  const bool has_tensor_cores = precision == Precision::kTF32 || short_type_of(precision);
  const bool has_vectors = std::ranges::all_of(fed, [](Value x) { return x.rank() <= 2; });
  const ScanForm form(scan);
  const bool has_heads = std::ranges::all_of(form.meetings, [](const auto& axes) {
    return axes.empty() || std::all_of(axes.begin(), axes.end() - 1, std::logical_not());
  });
  return std::ranges::any_of(form.mixings, [&](const ScanForm::Mixing& mixing) {
    const Node& node = *mixing.node;
    return is_product(node) && fed.contains(node.result()) &&
           (has_vectors || (has_heads && has_tensor_cores && mixing.weights &&
                            repays_a_library(Contraction::of(node))));
  });
}

Values record_for_blocks(Scan whole, const LocalRequest& request) {
  if (!request.is_asked_for() && whole.steps().bound() < 2) throw Unfit("it has no loop");
  Values results;
  const Scan scan = copy_for_blocks(whole, results);
  require_formulas(scan);
  const BlockPlan plan = BlockPlan::of(scan, request.options.target);
  std::string reason = request.reason;
  if (!request.is_asked_for()) {
    const double rival = stepwise_microseconds(whole, request.options);
    if (rival < plan.microseconds) throw Unfit("launching each step should be quicker");
    reason = strf("it should take about {:.0f} us in registers and {:.0f} us step by step",
                  plan.microseconds, rival);
  }
  reason += "; " + to_string(plan);
  if (plan.recomputes && request.is_differentiated) reason += ", which the gradient computes again";

  const InsertionPoint before(scan.node());
  const Values parts =
      record_nest(scan, plan.tasks, plan.tasks.cuts.empty() ? Shape{1} : plan.tasks.counts(),
                  {.strategy = std::string(ScanChoice::kLocal),
                   .reason = reason,
                   .tiling = plan.state.numbers(),
                   .threads = plan.threads},
                  [&](Scan part) { return in_shared_spans(part, plan); });
  ValueMap replacements;
  for (const Value result : scan.node().results()) replacements[result] = parts[result.index()];
  replace_uses(*scan.node().parent(), replacements);
  return results;
}

}  // namespace lmc
