#include "compiler/passes/loops/scan_span.h"

#include "compiler/ir/division.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"

namespace lmc {

Scan add_span(Scan whole, const Dim& steps, const Values& sequences, ValueMap& results) {
  Scan span = Scan::create(steps, whole.reverse());
  const InsertionPoint body(span.body());
  ValueMap inside;
  for (size_t i = 0; i < whole.carry_count(); ++i) {
    const Value last = whole.final(i);
    const Value initial = results.contains(last) ? results.at(last) : whole.initial(i);
    inside[whole.carry(i)] = span.carry(span.add_carry(initial));
  }
  for (size_t i = 0; i < whole.sequence_count(); ++i)
    inside[whole.slice(i)] = span.add_sequence(sequences[i]);
  for (const Node& node : whole.body().nodes) clone(node, inside);
  for (size_t i = 0; i < whole.carry_count(); ++i) {
    span.next(i) = lookup(inside, whole.next(i));
    results[whole.final(i)] = span.final(i).named(whole.final(i).name());
  }
  for (size_t i = 0; i < whole.emit_count(); ++i) {
    results[whole.stacked(i)] =
        span.add_emit(lookup(inside, whole.emit(i))).named(whole.stacked(i).name());
  }
  span.node().notes = whole.node().notes;
  return span;
}

Value filled_up(Value sequence, int64_t length, bool reverse) {
  const Dim steps = sequence.shape()[0];
  const Dim all = divide_up(steps, length) * length;
  if (all == steps) return sequence;
  const Value filler = broadcast(slice(stop_gradient(sequence), 0, reverse ? steps - 1 : Dim(0), 1),
                                 joined({length}, without_first(sequence.shape())));
  return slice(concat({sequence, filler}, 0), 0, 0, all);
}

Value are_real(const Dim& steps, int64_t length) {
  const Dim all = divide_up(steps, length) * length;
  if (all == steps) return {};
  return iota({DType::kI64, {all}}, 0) < extent_of(steps, DType::kI64);
}

}  // namespace lmc
