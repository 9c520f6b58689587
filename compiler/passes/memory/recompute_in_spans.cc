#include "compiler/passes/memory/recompute_in_spans.h"

#include <algorithm>
#include <cmath>

#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/division.h"
#include "compiler/ir/origin.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/loops/scan_span.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

constexpr int64_t kLeastSteps = 8;

/// Spans of one length, one after another.
struct Run {
  Dim start;
  Dim spans;
  Dim length;
};

/// In the order in which the scan reaches them.
std::vector<Run> runs_of(Scan scan, int64_t length) {
  if (const std::optional<Dim> spans = scan.steps().divided_by(length))
    return {{0, *spans, length}};
  const Dim whole = divide_up(scan.steps(), length) - 1;
  const Run first{0, whole, length};
  const Run last{whole * length, 1, scan.steps() - whole * length};
  return scan.reverse() ? std::vector{last, first} : std::vector{first, last};
}

/// Goes on from the carries, and updates them. Returns the run's part of each stacked result.
Values add_run(Scan scan, const Run& run, Values& carries) {
  const Dim steps = run.spans * run.length;
  Values by_span;
  for (size_t i = 0; i < scan.sequence_count(); ++i) {
    const Value part = slice(scan.sequence(i), 0, run.start, steps);
    by_span.push_back(reshape(part, joined({run.spans, run.length}, scan.slice(i).shape())));
  }
  Scan outer = Scan::create(run.spans, scan.reverse());
  outer.node().notes = {.choice = scan.node().notes.choice, .recomputes = true};
  if (!is_local(scan.node())) {
    outer.node().notes.choice = {
        std::string(ScanChoice::kStepwise),
        "it runs spans of steps, which the gradient computes again to fit the memory budget"};
  }

  ValueMap results;
  for (size_t i = 0; i < scan.carry_count(); ++i)
    results[scan.final(i)] = outer.carry(outer.add_carry(carries[i]));
  for (Value& sequence : by_span) sequence = outer.add_sequence(sequence);
  {
    const InsertionPoint body(outer.body());
    add_span(scan, run.length, by_span, results);
  }
  for (size_t i = 0; i < scan.carry_count(); ++i) {
    outer.next(i) = results.at(scan.final(i));
    carries[i] = outer.final(i);
  }
  Values parts;
  for (size_t i = 0; i < scan.emit_count(); ++i) {
    const Value stacked = outer.add_emit(results.at(scan.stacked(i)));
    parts.push_back(reshape(stacked, joined({steps}, scan.emit(i).shape())));
  }
  return parts;
}

template <int kFromRank>
void run(Module& module, const CompileOptions& options) {
  if (options.rank(kRecomputeKnob) >= kFromRank)
    on_each_function<recompute_in_spans>(module, options);
}

const RegisteredPass kPass({
    .name = "recompute-in-spans",
    .summary = "under a tight memory budget, save one state for each span of a scan's steps",
    .run = run<1>,
});

const RegisteredPass kEarlyPass({
    .name = "recompute-every-scan",
    .summary = "under a tighter one, do that before a strategy takes the scan",
    .run = run<2>,
});

}  // namespace

void recompute_in_spans(Function& function) {
  if (!awaits_differentiation(function.body)) return;
  rewrite(function.body, [](Node& node) -> std::optional<Values> {
    if (!node.is(kScan) || node.parent()->owner || keeps_its_work(node) ||
        awaits_differentiation(*node.body))
      return std::nullopt;
    const int64_t length = span_length(Scan(node).steps());
    return length == 0 ? std::nullopt : std::optional(in_spans(Scan(node), length));
  });
}

// A step of a span saves at least twice as much as a span's state. A length that divides the steps
// needs no last span. One must divide a bound, so that the last span is longest there too.
int64_t span_length(const Dim& steps) {
  const int64_t most = steps.bound();
  if (most < kLeastSteps) return 0;
  const auto best = static_cast<int64_t>(std::sqrt(most / 2));
  int64_t divisor = best * 3 / 2;
  while (most % divisor != 0) --divisor;
  return steps.is_static() && divisor * 2 <= best ? best : divisor;
}

Values in_spans(Scan scan, int64_t length) {
  const Origin origin(scan.node());
  Values results(scan.node().operands.begin(), scan.node().operands.begin() + scan.carry_count());
  std::vector<Values> parts(scan.emit_count());
  for (const Run& run : runs_of(scan, length)) {
    for (size_t i = 0; const Value part : add_run(scan, run, results)) parts[i++].push_back(part);
  }
  for (Values& of_emit : parts) {
    if (scan.reverse()) std::ranges::reverse(of_emit);
    results.push_back(concat(of_emit, 0));
  }
  return results;
}

}  // namespace lmc
