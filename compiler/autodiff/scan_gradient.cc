#include "compiler/autodiff/scan_gradient.h"

#include <ranges>

#include "compiler/analysis/dead_code.h"
#include "compiler/autodiff/residuals.h"
#include "compiler/ops/ops.h"

namespace lmc {
namespace {

class BackwardScan {
 public:
  BackwardScan(Scan forward, Cotangents& outer)
      : forward_(forward),
        backward_(Scan::create(forward.steps(), !forward.reverse())),
        outer_(outer),
        step_(outer.active()) {}

  void build() {
    backward_.node().notes = forward_.node().notes;
    const InsertionPoint body(backward_.body());
    seed_from_results();
    for (Node& node : forward_.body().nodes | std::views::reverse) step_.propagate(node);
    yield_to_inputs();
    // What only an unwanted gradient reads must not be saved.
    eliminate_dead_code(backward_.body());
    supply_residuals(forward_, backward_);
  }

  /// For each input of the forward scan, the result of the backward one that adds to its cotangent.
  const std::vector<std::pair<Value, Value>>& terms() const { return terms_; }

 private:
  /// A carry that starts as the cotangent, or as zeros if that is null.
  size_t add_carry(Value cotangent, const Type& type) {
    const InsertionPoint before(backward_.node());
    return backward_.add_carry(cotangent ? cotangent : zeros(type));
  }

  void seed_from_results() {
    for (size_t i = 0; i < forward_.carry_count(); ++i) {
      if (!outer_.active().contains(forward_.carry(i))) continue;
      const size_t index = add_carry(outer_.find(forward_.final(i)), forward_.carry(i).type());
      step_.add(forward_.next(i), backward_.carry(index));
      active_carries_.push_back(i);
    }
    for (size_t i = 0; i < forward_.emit_count(); ++i) {
      const Value cotangent = outer_.find(forward_.stacked(i));
      if (cotangent) step_.add(forward_.emit(i), backward_.add_sequence(cotangent));
    }
  }

  void yield_to_inputs() {
    for (size_t index = 0; index < active_carries_.size(); ++index) {
      const size_t i = active_carries_[index];
      backward_.next(index) = step_.or_zeros(forward_.carry(i));
      terms_.emplace_back(forward_.initial(i), backward_.final(index));
    }
    for (size_t i = 0; i < forward_.sequence_count(); ++i) {
      const Value cotangent = step_.find(forward_.slice(i));
      if (cotangent) terms_.emplace_back(forward_.sequence(i), backward_.add_emit(cotangent));
    }
    for (Value captured : captures(forward_.body())) {
      const Value cotangent = step_.find(captured);
      if (!cotangent) continue;
      const size_t index = add_carry({}, captured.type());
      backward_.next(index) = backward_.carry(index) + cotangent;
      terms_.emplace_back(captured, backward_.final(index));
    }
  }

  Scan forward_;
  Scan backward_;
  const Cotangents& outer_;
  Cotangents step_;
  std::vector<size_t> active_carries_;
  std::vector<std::pair<Value, Value>> terms_;
};

}  // namespace

void propagate_through_scan(Scan forward, Cotangents& cotangents) {
  BackwardScan backward(forward, cotangents);
  backward.build();
  for (const auto& [input, term] : backward.terms()) cotangents.add(input, term);
}

}  // namespace lmc
