#include "compiler/scan/local/localise_scans.h"

#include <algorithm>

#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/dead_code.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/origin.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/loops/hoist_from_scan.h"
#include "compiler/passes/memory/recompute_in_spans.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/simplify/lower_contractions.h"
#include "compiler/scan/local/tasks.h"
#include "compiler/scan/strategy.h"

namespace lmc {
namespace {

// Of the elements that follow from the carries: for each one of a step's inputs and outputs, and in
// all steps. Fewer than that fit in the cache anyway.
constexpr double kLeastComputedPerMoved = 8;
constexpr double kLeastComputed = 1 << 20;
// The gradient of more weights is better left to one matmul behind the loop.
constexpr double kMostWeights = 64;

double elements_of(Value value) { return static_cast<double>(value.type().elements().bound()); }

/// Empty if nothing is in the way.
std::string_view obstacle(Scan scan, const CompileOptions& options) {
  if (options.target.has_thread_blocks()) return "its tasks are for the threads of a CPU";
  if (options.shard) return "ranks divide the batch themselves";
  if (awaits_differentiation(scan.body())) return "its step takes a gradient";
  return "";
}

bool is_weight(Value value, Scan scan) {
  if (const Node* repeated = value.made_by(kBroadcast)) value = repeated->operand(0);
  return !scan.body().defines(value) && elements_of(value) > kMostWeights;
}

bool runs_well_in_a_task(const Node& node, Scan scan) {
  if (!is_product(node)) return !is_opaque(node) && !node.is(kGather);
  return !repays_a_library(Contraction::of(node)) &&
         std::ranges::none_of(node.operands, [&](Value x) { return is_weight(x, scan); });
}

std::string slow_in_a_task(const Node& node) {
  return strf("{} runs faster on all rows at once", as_written(node));
}

/// Why `auto` leaves the scan alone, or nothing. It looks only at what could not be hoisted.
std::string drawback(Scan scan) {
  const ValueSet fed = fed_by_carries(scan);
  double computed = 0;
  for (const Node& node : scan.body().nodes) {
    if (node.results().empty() || !fed.contains(node.result()) || is_view(node)) continue;
    if (!runs_well_in_a_task(node, scan)) return slow_in_a_task(node);
    computed += elements_of(node.result());
  }
  double moved = 0;
  for (size_t i = 0; i < scan.sequence_count(); ++i) moved += elements_of(scan.slice(i));
  for (size_t i = 0; i < scan.emit_count(); ++i) moved += elements_of(scan.emit(i));
  if (computed < kLeastComputedPerMoved * moved)
    return "a step computes few values besides its inputs and outputs";
  const auto steps = static_cast<double>(scan.steps().bound());
  return steps < 2 || computed * steps < kLeastComputed ? "it has little work" : "";
}

/// The same for what shows only after `trim`.
std::string remaining_drawback(Scan scan) {
  for (const Node& node : scan.body().nodes) {
    if (!runs_well_in_a_task(node, scan)) return slow_in_a_task(node);
  }
  return Tasks(scan).is_whole_and_large() ? "its state cannot be cut into parts that never meet"
                                          : "";
}

/// Hoists, except for broadcasts: a task would have to read those whole.
void trim(Scan scan) {
  const Values earlier = captures(scan.body());
  hoist_from(scan);
  eliminate_dead_code(scan.body());
  const Users users = find_users(scan.body());
  for (size_t i = scan.sequence_count(); i-- > 0;) {
    if (!users.contains(scan.slice(i))) scan.erase_sequence(i);
  }
  const InsertionPoint start(scan.body(), scan.body().nodes.begin());
  ValueMap inside;
  for (const Value value : captures(scan.body())) {
    if (!value.made_by(kBroadcast) || std::ranges::count(earlier, value) > 0) continue;
    inside[value] = broadcast(value.node()->operand(0), value.shape());
  }
  replace_uses(scan.body(), inside);
}

class Localiser {
 public:
  explicit Localiser(Scan scan)
      : whole_(scan), tasks_(scan), all_(Scan::create(tasks_.count(), false)) {}

  Values record(std::string reason, bool is_differentiated) {
    const Scan part = add_part();
    rewrite(part.body(), [](Node& node) -> std::optional<Values> {
      if (!is_product(node)) return std::nullopt;
      return Values{as_sum(Contraction::of(node))};
    });
    for (const Scan each : scans_inside_out(all_.body()))
      each.node().notes.choice = {.strategy = std::string(ScanChoice::kLocal)};

    const int64_t span = is_differentiated ? span_length(part.steps()) : 0;
    Values results = part.node().results();
    if (span > 0) {
      const InsertionPoint end(all_.body());
      results = in_spans(part, span);
    }
    reason += strf("; tasks: {}", tasks_.count());
    if (span > 0) reason += strf("; the gradient computes each span of {} steps again", span);
    all_.node().notes.choice = {std::string(ScanChoice::kLocal), std::move(reason)};

    for (const Value wanted : whole_.node().results()) {
      Value& result = results[wanted.index()];
      const Value like = whole_.body().yields[wanted.index()];
      result = tasks_.join(all_.add_emit(result).named(wanted.name()), like, wanted.shape());
    }
    return results;
  }

 private:
  Value part_of(Value whole, Value like) {
    const InsertionPoint before(all_.node());
    return all_.add_sequence(tasks_.divide(whole, like)).named(whole.name());
  }

  /// The scan of one task.
  Scan add_part() {
    ValueMap parts;
    for (const Value captured : captures(whole_.body()))
      parts[captured] = part_of(captured, captured);
    const InsertionPoint body(all_.body());
    Node& part = clone(whole_.node(), parts);
    for (const Value like : whole_.body().arguments())
      part.operands[like.index()] = part_of(whole_.node().operand(like.index()), like);
    for (const Value value : all_values(whole_.body()))
      parts.at(value).definition()->type = tasks_.part_type(value);
    for (size_t i = 0; Type & type : kScan.infer(part))
      part.result(i++).definition()->type = std::move(type);
    return Scan(part);
  }

  Scan whole_;
  Tasks tasks_;
  Scan all_;
};

void run(Module& module, const CompileOptions& options) {
  for (Function& function : module.functions) localise_scans(function, options);
}

const RegisteredPass kPass({
    .name = "localise-scans",
    .summary = "on a CPU, have each row or head of a large state run all its steps as one task",
    .run = run,
});

}  // namespace

void localise_scans(Function& function, const CompileOptions& options) {
  const bool is_asked_for = options.scan.name == ScanChoice::kLocal;
  if (!is_asked_for && options.scan != ScanStrategy::kAuto) return;
  const bool is_differentiated = awaits_differentiation(function.body);
  const bool changed = rewrite(function.body, [&](Node& node) -> std::optional<Values> {
    if (!node.is(kScan) || node.parent()->owner || node.notes.choice) return std::nullopt;
    const Scan scan(node);
    const std::string_view refusal = obstacle(scan, options);
    if (is_asked_for && !refusal.empty()) throw cannot_run(options.scan, node, function, refusal);
    if (!refusal.empty()) return std::nullopt;
    std::string reason = is_asked_for ? "" : drawback(scan);
    if (reason.empty()) trim(scan);
    if (reason.empty() && !is_asked_for) reason = remaining_drawback(scan);
    if (!reason.empty()) {
      node.notes.choice = {std::string(ScanChoice::kStepwise), std::move(reason)};
      return std::nullopt;
    }
    const Origin origin(node);
    return Localiser(scan).record(is_asked_for
                                      ? "--scan asks for it"
                                      : "a step computes far more values than it reads and writes",
                                  is_differentiated);
  });
  if (changed) eliminate_dead_code(function.body);
}

}  // namespace lmc
