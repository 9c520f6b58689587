#include "compiler/scan/persistent/form_wavefronts.h"

#include <algorithm>
#include <array>
#include <optional>
#include <unordered_map>

#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/dead_code.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/loops/scan_span.h"
#include "compiler/passes/pass.h"
#include "compiler/scan/persistent/halves.h"

namespace lmc {
namespace {

constexpr int64_t kMostSpans = 8;
// A shorter last span needs a kernel of its own, which a small gain is not worth compiling.
constexpr double kUnevenPenalty = 1.05;

bool is_column_slice(const Node& node) { return node.is(kSlice) && node.integer("axis") > 0; }

bool is_in_memory(Value x) {
  const Node* node = x.node();
  if (node && node->is(kSlice)) return is_in_memory(node->operand(0));
  return !node || is_opaque(*node) || node->is(kLoad);
}

/// Two scans of one region, and what lies between them.
class Stack {
 public:
  Stack(Scan first, Scan second) : layers_{first, second} {
    fed_.insert(first.node().results().begin(), first.node().results().end());
    if (first.emit_count() == 1) stepwise_.insert(first.stacked(0));
    for (auto node = first.node().position(); &*node != &second.node(); ++node) {
      if (!is_fed(inputs(*node))) continue;
      fed_.insert(node->results().begin(), node->results().end());
      followers_.push_back(node);
      const bool keeps_steps_apart =
          is_column_slice(*node) ||
          (is_matmul(*node) && node->result().rank() > 1 && !fed_.contains(node->operand(1)));
      if (keeps_steps_apart && stepwise_.contains(node->operand(0)))
        stepwise_.insert(node->result());
    }
  }

  bool can_overlap() const {
    const auto& [first, second] = layers_;
    return first.steps().is_static() && second.steps().is_static() &&
           first.reverse() == second.reverse() && is_fed(second.node().operands) &&
           std::ranges::all_of(layers_, [&](Scan layer) { return can_cut(layer); });
  }

  /// The steps of a span, or nothing if the layers are quicker one after the other.
  std::optional<int64_t> best_span(const CompileOptions& options) const try {
    const CompileOptions half = on_half_the_gpu(options);
    std::vector<std::pair<Recurrence, cuda::Teams>> halves;
    double best = 0;
    for (Scan layer : layers_) {
      const Recurrence sketch = Recurrence::sketch(layer);
      best += quickest_tiling(sketch, options).microseconds / kLeastGainFromHalves;
      halves.emplace_back(sketch, quickest_tiling(sketch, half));
    }
    const int64_t steps = layers_[0].steps().extent();
    std::optional<int64_t> chosen;
    for (int64_t spans = 2; spans <= std::min(kMostSpans, steps); ++spans) {
      const int64_t span = ceil_div(steps, spans);
      double slower = 0;
      for (auto& [sketch, teams] : halves) {
        sketch.steps = span;
        slower = std::max(slower, cuda::tile(sketch, teams, half).microseconds);
      }
      const double time = static_cast<double>(spans + 1) *
                          (slower + options.target.costs.handover) *
                          (steps % span == 0 ? 1 : kUnevenPenalty);
      if (time >= best) continue;
      best = time;
      chosen = span;
    }
    return chosen;
  } catch (const Unfit&) {
    return std::nullopt;
  }

  /// Leaves both scans dead.
  void cut(int64_t span) {
    Node& last = layers_[1].node();
    const InsertionPoint before(last);
    const int64_t steps = layers_[0].steps().extent();
    const bool reverse = layers_[0].reverse();
    ValueMap results;
    std::unordered_map<Value, Values> pieces;
    for (int64_t done = 0; done < steps; done += span) {
      const int64_t count = std::min(span, steps - done);
      Span part{reverse ? steps - done - count : done, count};
      for (int64_t half = 0; half < 2; ++half) add_layer(half, part, results);
      for (Scan layer : layers_) {
        for (size_t i = 0; i < layer.emit_count(); ++i) {
          Values& all = pieces[layer.stacked(i)];
          all.insert(reverse ? all.begin() : all.end(), part.values.at(layer.stacked(i)));
        }
      }
    }
    for (Scan layer : layers_) {
      for (size_t i = 0; i < layer.emit_count(); ++i)
        results[layer.stacked(i)] =
            concat(pieces.at(layer.stacked(i)), 0).named(layer.stacked(i).name());
    }
    Region& region = *last.parent();
    for (const auto& follower : followers_)
      region.nodes.splice(last.position(), region.nodes, follower);
    replace_uses(region, results);
  }

 private:
  struct Span {
    int64_t start;
    int64_t steps;
    ValueMap values;  ///< its part of each stacked value
  };

  bool is_fed(const Values& values) const {
    return std::ranges::any_of(values, [&](Value x) { return fed_.contains(x); });
  }

  bool can_cut(Scan layer) const {
    for (size_t i = 0; i < layer.carry_count(); ++i) {
      if (is_fed({layer.initial(i)})) return false;
    }
    for (size_t i = 0; i < layer.sequence_count(); ++i) {
      const Value x = layer.sequence(i);
      if (is_fed({x}) ? !stepwise_.contains(x) : !is_in_memory(x)) return false;
    }
    return layer.emit_count() <= 1 && !is_fed(captures(layer.body()));
  }

  void add_layer(int64_t half, Span& span, ValueMap& results) const {
    const Scan layer = layers_.at(half);
    Values sequences;
    for (size_t i = 0; i < layer.sequence_count(); ++i)
      sequences.push_back(part_of(layer.sequence(i), span));
    add_span(layer, span.steps, sequences, results).node().notes.choice.value().half = half;
    for (size_t i = 0; i < layer.emit_count(); ++i)
      span.values[layer.stacked(i)] = results.at(layer.stacked(i));
  }

  Value part_of(Value whole, Span& span) const {
    if (span.values.contains(whole)) return span.values.at(whole);
    if (!fed_.contains(whole)) return slice(whole, 0, span.start, span.steps);
    const Node& node = *whole.node();
    Values operands = node.operands;
    operands[0] = part_of(operands[0], span);
    Type type = whole.type();
    type.shape[0] = span.steps;
    Node& part = create(node.op(), operands, node.attributes, type);
    part.notes = node.notes;
    return span.values[whole] = part.result().named(whole.name());
  }

  std::array<Scan, 2> layers_;
  ValueSet fed_;       // by the first scan
  ValueSet stepwise_;  // of those, the ones whose steps each need only the same step of it
  std::vector<std::list<Node>::iterator> followers_;
};

void run(Module& module, const CompileOptions& options) {
  for (Function& function : module.functions) form_wavefronts(function, options);
}

const RegisteredPass kPass({
    .name = "form-wavefronts",
    .summary = "run two long stacked scans side by side, a span of steps apart",
    .run = run,
});

}  // namespace

void form_wavefronts(Function& function, const CompileOptions& options) {
  join_neighbouring_scans(function, options, [&](Scan first, Scan second, bool /*is_backward*/) {
    Stack stack(first, second);
    const std::optional<int64_t> span =
        stack.can_overlap() ? stack.best_span(options) : std::nullopt;
    if (span) stack.cut(*span);
    return span.has_value();
  });
  eliminate_dead_code(function.body);
}

}  // namespace lmc
