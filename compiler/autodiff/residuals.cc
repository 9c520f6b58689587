#include "compiler/autodiff/residuals.h"

#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/analysis/wide_values.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/windows.h"

namespace lmc {
namespace {

/// Whether the value shows all of its operand, which is therefore no more to store.
bool is_whole_view(Value value) {
  return value.made_by(kReshape) || value.made_by(kTranspose) || value.made_by(kBroadcast) ||
         value.made_by(kStagger) || value.made_by(kStopGradient);
}

class Residuals {
 public:
  Residuals(Scan forward, Scan backward) : forward_(forward), backward_(backward), wide_(forward) {
    const Values& arguments = forward.body().arguments();
    varying_ = with_dependents({arguments.begin(), arguments.end()}, forward.body());
    for (size_t i = 0; i < forward.sequence_count(); ++i) stored_.insert(forward.slice(i));
    for (size_t i = 0; i < forward.emit_count(); ++i) stored_.insert(forward.emit(i));
  }

  void supply() {
    Region& body = backward_.body();
    const Values reads = captures(body);
    for (Value read : reads) {
      while (!stored_.contains(read) && is_whole_view(read)) read = read.node()->operand(0);
      stored_.insert(read);
    }
    const InsertionPoint start(body, body.nodes.begin());
    for (Value read : reads) recover(read);
    replace_uses(body, recovered_);
  }

 private:
  bool is_view_of_stored(Value value) const {
    if (!is_whole_view(value) && !value.made_by(kSlice)) return false;
    const Value source = value.node()->operand(0);
    return stored_.contains(source) || is_view_of_stored(source);
  }

  bool is_recomputed(Value value) const {
    const Node* node = value.node();
    if (!node) return false;
    if (forward_.node().notes.recomputes) return true;
    if (is_on_chip(forward_.node())) return !node->is(kScan) && !is_long_sum(*node);
    return wide_.contains(value) && (node->op().is_elementwise() || is_view(*node));
  }

  void recover(Value value) {
    if (!forward_.body().defines(value) || recovered_.contains(value)) return;
    if (is_recomputed(value) || !varying_.contains(value) || is_view_of_stored(value)) {
      for (Value input : inputs(*value.node())) recover(input);
      clone(*value.node(), recovered_);
      return;
    }
    Value sequence = sequence_of(forward_, value);
    if (!sequence) {
      const InsertionPoint end(forward_.body());
      sequence =
          forward_.add_emit(cast(value, forward_.node().notes.saved_as.value_or(value.dtype())));
    }
    if (sequence.name().empty()) sequence.named(value.name());
    recovered_[value] = cast(backward_.add_sequence(sequence).named(value.name()), value.dtype());
  }

  Scan forward_;
  Scan backward_;
  WideValues wide_;
  ValueSet varying_;
  ValueSet stored_;
  ValueMap recovered_;
};

}  // namespace

void supply_residuals(Scan forward, Scan backward) { Residuals(forward, backward).supply(); }

}  // namespace lmc
