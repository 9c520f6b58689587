#include "compiler/passes/loops/emit_from_scan.h"

#include <algorithm>

#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/forward_nodes.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/analysis/segments.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/simplify/simplify.h"

namespace lmc {
namespace {

class Absorber {
 public:
  /// The scan must not come to depend on the values that are `absent`.
  Absorber(Scan scan, ValueSet absent)
      : scan_(scan), region_(*scan.node().parent()), behind_(std::move(absent)) {
    const Segments segments(scan);
    for (size_t i = 0; i < scan.emit_count(); ++i) {
      // A persistent kernel pads only what it stores.
      if (!scan.emit(i).made_by(kPad)) steps_[scan.stacked(i)] = scan.emit(i);
      if (segments.is_cut(scan.emit(i))) in_segments_.insert(scan.stacked(i));
    }
  }

  void run() {
    ValueMap replacements;
    const auto loop = scan_.node().position();
    for (const Node& node : std::ranges::subrange(loop, region_.nodes.end())) {
      behind_.insert(node.results().begin(), node.results().end());
      if (classify(node) && (node.is(kCast) || node.is(kPad))) {
        replacements[node.result()] =
            scan_.add_emit(at_each_step(node.result())).named(name_of(node.result()));
      }
    }
    replace_uses(region_, replacements);
  }

 private:
  bool follows_results(Value value) const {
    return steps_.contains(value) || movable_.contains(value);
  }
  // Its own name, else that of the result which it follows.
  std::string name_of(Value value) const {
    if (!value.name().empty() || value.node() == &scan_.node()) return value.name();
    return name_of(
        *std::ranges::find_if(value.node()->operands, [&](Value x) { return follows_results(x); }));
  }

  bool is_ready(Value value) const { return !behind_.contains(value) || ready_.contains(value); }

  // Returns whether the node can move into the body.
  bool classify(const Node& node) {
    const auto all = [&](auto accepts) { return std::ranges::all_of(node.operands, accepts); };
    if (all([&](Value x) { return is_ready(x); })) {
      const bool is_formula = node.op().is_elementwise() || is_view(node) || node.is(kConstant) ||
                              node.is(kRandom) || node.is(kLoad);
      if (is_formula) ready_.insert(node.result());
      return false;
    }
    const bool is_stepwise =
        node.op().is_elementwise() || (node.is(kPad) && node.result().shape()[0] == scan_.steps());
    if (!is_stepwise || !all([&](Value x) { return follows_results(x) || is_ready(x); }))
      return false;
    // Meeting another value would cut that one too, and perhaps all the body's, in new places.
    if (!all([&](Value x) { return !in_segments_.contains(x); })) {
      if (node.operands.size() > 1) return false;
      in_segments_.insert(node.result());
    }
    if (!node.is(kPad)) movable_.insert(node.result());
    return true;
  }

  Value at_each_step(Value value) {
    if (const auto found = steps_.find(value); found != steps_.end()) return found->second;
    if (is_ready(value)) return scan_.add_sequence(before_loop(value));
    const Node& node = *value.node();
    Values operands;
    for (Value operand : node.operands) operands.push_back(at_each_step(operand));
    const InsertionPoint end(scan_.body());
    const Value step = create(node.op(), operands, node.attributes,
                              Type{value.dtype(), without_first(value.shape())})
                           .result();
    if (!node.is(kPad)) steps_[value] = step;
    return step;
  }

  Value before_loop(Value value) {
    if (behind_.contains(value) && !clones_.contains(value)) {
      for (Value operand : value.node()->operands) before_loop(operand);
      const InsertionPoint before(scan_.node());
      clone(*value.node(), clones_);
    }
    return lookup(clones_, value);
  }

  Scan scan_;
  Region& region_;
  ValueSet behind_;   // defined by the scan or after it, or absent
  ValueSet ready_;    // of those, the ones that could be defined before it
  ValueSet movable_;  // and the ones that its body could compute
  ValueMap steps_;    // one step of each stacked value, in the body
  ValueMap clones_;
  ValueSet in_segments_;
};

// The later inputs, and all that follows from them.
ValueSet known_later(const Function& function, const std::set<std::string>& later) {
  ValueSet values;
  for (Value input : function.body.arguments()) {
    if (later.contains(input.name())) values.insert(input);
  }
  for (const Node& node : function.body.nodes) {
    if (std::ranges::any_of(inputs(node), [&](Value x) { return values.contains(x); }))
      values.insert(node.results().begin(), node.results().end());
  }
  return values;
}

void run(Module& module, const CompileOptions& options) {
  for (Function& function : module.functions) emit_from_scan(function, options.later);
}

const RegisteredPass kPass({
    .name = "emit-from-scan",
    .summary = "have a scan emit its results as products want them",
    .run = run,
});

}  // namespace

void emit_from_scan(Function& function, const std::set<std::string>& later) {
  for (Scan scan : scans_inside_out(function.body)) {
    if (is_on_chip(scan.node())) continue;
    const bool is_forward = !later.empty() && forward_nodes(function, later).contains(&scan.node());
    Absorber(scan, is_forward ? known_later(function, later) : ValueSet()).run();
  }
  simplify(function);
}

}  // namespace lmc
