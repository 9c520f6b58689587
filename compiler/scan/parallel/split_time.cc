#include "compiler/scan/parallel/split_time.h"

#include <algorithm>
#include <cmath>

#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/dead_code.h"
#include "compiler/ir/division.h"
#include "compiler/ir/origin.h"
#include "compiler/ir/rewrite.h"
#include "compiler/kernel/memory.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/runs.h"
#include "compiler/passes/loops/hoist_from_scan.h"
#include "compiler/passes/loops/scan_span.h"
#include "compiler/passes/memory/recompute_in_spans.h"
#include "compiler/scan/parallel/transition.h"
#include "compiler/scan/strategy.h"

namespace lmc {
namespace {

constexpr int64_t kLeastSteps = 512;
// Of the state, on each multiprocessor. With a warp's worth, memory is the limit anyway.
constexpr int64_t kMostElements = 32;

/// [a, b, ...] to [b, a, ...].
Value with_first_two_swapped(Value x) {
  Axes order{1, 0};
  while (std::ssize(order) < x.rank()) order.push_back(std::ssize(order));
  return transpose(x, order);
}

/// A factor of 0 wins over an infinity or a NaN, as it does where a step resets the state.
Value times(Value a, Value b) {
  const auto unless_lost = [](Value x, Value other) {
    return select(logical_and(other == 0, logical_not(abs(x) < HUGE_VAL)), 0, x);
  };
  return unless_lost(a, b) * unless_lost(b, a);
}

class Splitter {
 public:
  explicit Splitter(Scan whole)
      : whole_(whole),
        transition_(whole),
        length_(span_length(whole.steps())),
        chunks_(divide_up(whole.steps(), length_)) {}

  Values record() {
    const Dim steps = whole_.steps();
    for (size_t i = 0; i < whole_.sequence_count(); ++i)
      sequences_.push_back(in_chunks(filled_up(whole_.sequence(i), length_, whole_.reverse())));
    if (const Value real = are_real(steps, length_)) is_real_ = in_chunks(real);
    const Scan links = link_chunks(find_maps());
    Values results = links.node().results();
    results.resize(whole_.carry_count());
    for (const Value stack : run_chunks(links)) results.push_back(slice(stack, 0, 0, steps));
    return results;
  }

 private:
  /// A chunk's last carries: from zeros, and with no inputs added, from each component alone.
  struct Maps {
    Values offsets;
    std::vector<Values> columns;
  };

  void note(Scan scan, std::string_view job) const {
    scan.node().notes.choice = {
        std::string(kParallel),
        strf("it is linear, so chunks of {} steps run in parallel, and this {}", length_, job)};
  }

  Type in_all_chunks(Value like) const { return {like.dtype(), joined({chunks_}, like.shape())}; }

  /// [length, chunks, ...]
  Value in_chunks(Value sequence) const {
    return with_first_two_swapped(
        reshape(sequence, joined({chunks_, length_}, without_first(sequence.shape()))));
  }

  /// A scan of one chunk's steps. `values` gets its slices.
  Scan scan_of_chunks(std::string_view job, ValueMap& values) const {
    Scan scan = Scan::create(length_, whole_.reverse());
    note(scan, job);
    for (size_t i = 0; i < whole_.sequence_count(); ++i)
      values[whole_.slice(i)] = scan.add_sequence(sequences_[i]);
    return scan;
  }

  void run_node(const Node& node, Values operands, ValueMap& values) const {
    const Origin origin(node);
    values[node.result()] = run_all_or_once({node, chunks_, std::move(operands)});
  }

  /// Records the step for all chunks, from these carries. Returns the final ones.
  Values add_step(Scan scan, const Values& initials, ValueMap& values,
                  const ValueMap* actual) const {
    const size_t first = scan.carry_count();
    for (size_t i = 0; i < initials.size(); ++i)
      values[whole_.carry(i)] = scan.carry(scan.add_carry(initials[i]));
    const InsertionPoint body(scan.body());
    const auto if_real = [&](Value x, Value otherwise) {
      if (!is_real_) return x;
      const Shape shape = joined({chunks_}, Shape(x.rank() - 1, 1));
      return select(reshape(scan.add_sequence(is_real_), shape), x, otherwise);
    };
    // A filler repeats the first step in full. With another state, its gradient could be NaN.
    for (size_t i = 0; i < initials.size() && !actual; ++i)
      values[whole_.carry(i)] = if_real(scan.carry(first + i), stop_gradient(whole_.initial(i)));
    const auto find = [&](Value x, bool is_added) {
      if (!actual || transition_.path.contains(x)) return lookup(values, x);
      return is_added ? zeros(x.type()) : lookup(*actual, x);
    };
    for (const Node& node : whole_.body().nodes) {
      if (actual && !transition_.path.contains(node.result())) continue;
      Values operands;
      for (const Value x : node.operands) {
        const bool is_control = node.op().control == operands.size();
        operands.push_back(find(x, node.op().linear == Linear::kInAll && !is_control));
      }
      run_node(node, std::move(operands), values);
    }
    Values finals;
    for (size_t i = 0; i < initials.size(); ++i) {
      const Value next = broadcast(find(whole_.next(i), true), initials[i].shape());
      scan.next(first + i) = if_real(next, scan.carry(first + i));
      finals.push_back(scan.final(first + i));
    }
    return finals;
  }

  /// Zeros, or a 1 at that component.
  Values starting_from(const Transition::Component* component) const {
    Values carries;
    for (size_t i = 0; i < whole_.carry_count(); ++i) {
      const Type type = in_all_chunks(whole_.carry(i));
      const Shape& block = transition_.blocks[i];
      if (!component || component->carry != i) {
        carries.push_back(zeros(type));
        continue;
      }
      std::vector<double> elements(product(block).extent());
      elements[component->number] = 1;
      carries.push_back(broadcast(constant_array(elements, {type.dtype, block}), type.shape));
    }
    return carries;
  }

  Maps find_maps() const {
    std::vector<Values> initials{starting_from(nullptr)};
    for (const auto& component : transition_.components)
      initials.push_back(starting_from(&component));
    ValueMap actual;
    const Scan scan = scan_of_chunks("finds what each does to the state", actual);
    Maps maps{add_step(scan, initials[0], actual, nullptr)};
    for (size_t i = 1; i < initials.size(); ++i) {
      ValueMap linear;
      maps.columns.push_back(add_step(scan, initials[i], linear, &actual));
    }
    return maps;
  }

  /// That component of the scan's carries, in the shape of one of them.
  Value spread(Scan scan, const Transition::Component& component, size_t carry) const {
    Value x = scan.carry(component.carry);
    const Shape& block = transition_.blocks[component.carry];
    for (int64_t axis = x.rank(), number = component.number; axis-- > 0;) {
      if (block[axis] == 1) continue;
      x = slice(x, axis, number % block[axis].extent(), 1);
      number /= block[axis].extent();
    }
    Shape shape = scan.carry(carry).shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (transition_.blocks[carry][axis] != 1) shape[axis] = 1;
    }
    return cast(reshape(x, shape), scan.carry(carry).dtype());
  }

  /// It emits the carries at each chunk's start.
  Scan link_chunks(const Maps& maps) const {
    Scan scan = Scan::create(chunks_, whole_.reverse());
    note(scan, "finds where each starts");
    for (size_t i = 0; i < whole_.carry_count(); ++i) scan.add_carry(whole_.initial(i));
    const InsertionPoint body(scan.body());
    for (size_t i = 0; i < whole_.carry_count(); ++i) {
      Value next = scan.add_sequence(maps.offsets[i]);
      for (size_t j = 0; const auto& component : transition_.components)
        next = next + times(scan.add_sequence(maps.columns[j++][i]), spread(scan, component, i));
      scan.next(i) = next;
      scan.add_emit(scan.carry(i));
    }
    return scan;
  }

  Values run_chunks(Scan links) const {
    Values starts;
    for (size_t i = 0; i < whole_.carry_count(); ++i) starts.push_back(links.stacked(i));
    ValueMap values;
    Scan scan = scan_of_chunks("runs their steps", values);
    add_step(scan, starts, values, nullptr);
    Values stacks;
    for (size_t i = 0; i < whole_.emit_count(); ++i) {
      const Value emit = whole_.emit(i);
      const Value stack = [&] {
        const InsertionPoint body(scan.body());
        return scan.add_emit(broadcast(lookup(values, emit), in_all_chunks(emit).shape));
      }();
      stacks.push_back(
          reshape(with_first_two_swapped(stack), joined({chunks_ * length_}, emit.shape())));
    }
    return stacks;
  }

  Scan whole_;
  Transition transition_;
  int64_t length_;
  Dim chunks_;
  Values sequences_;
  Value is_real_;  // whether a step is one of the scan's; null if all are
};

void require_chunks(Scan scan, const CompileOptions& options) {
  if (options.shard) throw Unfit("ranks divide the batch themselves");
  if (may_vanish(scan.steps())) throw Unfit("it may have no steps");
  if (span_length(scan.steps()) == 0) throw Unfit("it has too few steps for chunks");
  for (const Node& node : scan.body().nodes) {
    const auto varies = [&](Value x) { return scan.body().defines(x); };
    if (node.is(kScan) || node.is(kGather) || node.results().size() != 1 ||
        (!can_run_all(node) && std::ranges::any_of(node.operands, varies)))
      throw Unfit("its body holds {}", as_written(node));
  }
}

/// Else each pass over the chunks would have the matmuls of the inputs, and of their gradients.
void hoist_products(Scan scan) {
  const ValueSet fed = fed_by_carries(scan);
  const auto is_of_inputs = [&](const Node& node) {
    return node.is(kContract) && !fed.contains(node.result());
  };
  if (std::ranges::none_of(scan.body().nodes, is_of_inputs)) return;
  hoist_from(scan);
  eliminate_dead_code(scan.body());
}

bool leaves_the_gpu_idle(Scan scan, const Target& target) {
  if (!target.has_thread_blocks()) return false;
  int64_t elements = 0;
  for (size_t i = 0; i < scan.carry_count(); ++i)
    elements = std::max(elements, scan.carry(i).type().elements().bound());
  return scan.steps().bound() >= kLeastSteps && elements > 0 &&
         elements <= kMostElements * target.multiprocessors;
}

void run(Module& module, const CompileOptions& options) {
  for (Function& function : module.functions) split_time(function, options);
}

const RegisteredPass kPass({
    .name = "split-time",
    .summary = "cut a long linear scan into chunks of steps that run side by side",
    .run = run,
});

}  // namespace

void split_time(Function& function, const CompileOptions& options) {
  const bool is_asked_for = options.scan.name == kParallel;
  if (!is_asked_for && (options.scan != ScanStrategy::kAuto || options.shard)) return;
  const bool changed = rewrite(function.body, [&](Node& node) -> std::optional<Values> {
    if (!node.is(kScan) || node.parent()->owner || node.notes.choice) return std::nullopt;
    if (!is_asked_for && !leaves_the_gpu_idle(Scan(node), options.target)) return std::nullopt;
    try {
      require_chunks(Scan(node), options);
      const Transition proof{Scan(node)};
      hoist_products(Scan(node));
      return Splitter(Scan(node)).record();
    } catch (const Unfit& unfit) {
      if (is_asked_for) throw cannot_run(options.scan, node, function, unfit.what());
      return std::nullopt;
    }
  });
  if (changed) eliminate_dead_code(function.body);
}

}  // namespace lmc
