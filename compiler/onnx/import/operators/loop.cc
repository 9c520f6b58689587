// Loop becomes a scan, so the number of its steps must be known before it runs.
//
// PyTorch gives that number. TensorFlow gives a condition such as `time < steps`, on a carry that
// counts. So the body is recorded first, and the number is then read from it.
#include <unordered_map>

#include <limits>
#include "compiler/ir/rewrite.h"
#include "compiler/onnx/import/operators/operators.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"
#include "support/error.h"

namespace lmc::onnx {
namespace {

/// The operator and its body both take a count and a condition before the carries.
enum Input : size_t { kCount, kCondition, kCarries };
/// Exporters give a `while` the largest integer as its count, of 32 bits or of 64.
constexpr int64_t kNoLimit = std::numeric_limits<int32_t>::max();
constexpr int kMaxComparisons = 16;

/// A carry that is `start + stride * i` in step i.
struct Counter {
  Integer start;
  int64_t stride;
};

using Counters = std::unordered_map<Value, Counter>;

Counters find_counters(Evaluator& evaluator, const Scan& loop) {
  Counters counters;
  for (size_t i = 0; i < loop.carry_count(); ++i) {
    const Type& type = loop.carry(i).type();
    if (type.is_float() || type.dtype == DType::kBool || type.elements() != 1) continue;
    const std::optional<Integer> start = evaluator.integer(loop.initial(i));
    const auto [base, stride] = evaluator.as_offset(loop.next(i));
    if (start && base == loop.carry(i) && stride.number()) {
      counters[base] = {*start, *stride.number()};
    }
  }
  return counters;
}

[[noreturn]] void refuse_condition() {
  throw Error(
      "its steps must be known before it runs, so its condition may only compare a counter with "
      "a bound that follows from constants, shapes and the graph's integer inputs");
}

/// The steps that run until `a < b` or `a <= b` is false at the end of one.
Integer steps_while_below(Evaluator& evaluator, const Counters& counters, const Node& comparison) {
  const auto as_counter = [&](Value x) -> Counter {
    const auto [base, by] = evaluator.as_offset(x);
    if (!base) return {by, 0};
    const auto found = counters.find(base);
    if (found == counters.end()) refuse_condition();
    return {found->second.start + by, found->second.stride};
  };
  const Counter a = as_counter(comparison.operand(0));
  const Counter b = as_counter(comparison.operand(1));
  const Integer gap = b.start - a.start + (comparison.is(kLessEqual) ? 1 : 0);
  const Integer closing = Integer(a.stride) - b.stride;
  if (closing.number() <= 0) refuse_condition();
  return maximum((gap + closing - 1) / closing + 1, 1);
}

/// The steps that the body's condition allows. Nothing if it never ends the loop.
std::optional<Integer> steps_while(Evaluator& evaluator, const Counters& counters,
                                   Value condition) {
  std::optional<Integer> steps;
  Values parts{condition};
  for (int seen = 0; !parts.empty(); ++seen) {
    const Value part = parts.back();
    parts.pop_back();
    if (evaluator.integer(part).value_or(0).number() == 1) continue;
    const Value base = evaluator.as_offset(part).base;
    const Node* node = base ? base.node() : nullptr;
    if (node == nullptr || seen == kMaxComparisons) refuse_condition();
    if (node->op().name == "logical_and") {
      parts.insert(parts.end(), node->operands.begin(), node->operands.end());
    } else if (node->is(kLess) || node->is(kLessEqual)) {
      const Integer limit = steps_while_below(evaluator, counters, *node);
      steps = minimum(steps.value_or(limit), limit);
    } else {
      refuse_condition();
    }
  }
  return steps;
}

Dim count_steps(const Operation& op, std::optional<Integer> steps) {
  const auto given = [&op](size_t input) { return op.computed_from(input, op.value(input)); };
  const Integer count = op.has_input(kCount) ? maximum(given(kCount), 0) : Integer(kNoLimit);
  if (count.number().value_or(0) < kNoLimit) steps = minimum(steps.value_or(count), count);
  if (!steps) throw Error("it never ends");
  return op.extent(op.has_input(kCondition) ? select(given(kCondition), *steps, 0) : *steps);
}

/// As sequences they depend on no carry, so what they index can be gathered ahead of the loop.
void list_counters(Scan loop, const Counters& counters) {
  const InsertionPoint before(loop.node());
  ValueMap slices;
  for (size_t i = 0; i < loop.carry_count(); ++i) {
    const auto counter = counters.find(loop.carry(i));
    if (counter == counters.end()) continue;
    Type all = loop.carry(i).type();
    all.shape.insert(all.shape.begin(), loop.steps());
    const Value offsets = iota(all, 0) * counter->second.stride;
    slices[loop.carry(i)] = loop.add_sequence(loop.initial(i) + offsets);
  }
  replace_uses(loop.body(), slices);
}

Tensors record_loop(Operation& op) {
  const size_t carries = std::max<size_t>(op.input_count(), kCarries) - kCarries;
  const Value zero = zeros({DType::kI64, {}});
  const Value holds = constant(1, {DType::kBool, {}});
  // TensorFlow carries its weights and its bounds around the loop. Those stay outside.
  std::vector<bool> is_fixed;
  Values initial;
  for (size_t i = 0; i < carries; ++i) {
    is_fixed.push_back(op.passes_through("body", kCarries + i, 1 + i));
    if (!is_fixed.back()) initial.push_back(op.value(kCarries + i));
  }

  Scan loop = Scan::create(0, /*reverse=*/false);
  const Value iteration = loop.carry(loop.add_carry(zero));
  Tensors arguments{iteration, holds};
  for (size_t i = 0; i < carries; ++i) {
    Tensor& argument = arguments.emplace_back(op.input(kCarries + i));
    if (is_fixed[i]) continue;
    argument = {loop.carry(loop.add_carry(initial[loop.carry_count() - 1])), argument.small};
  }

  Tensors results;
  Values emits;
  Value condition;
  {
    const InsertionPoint inside(loop.body());
    loop.next(0) = iteration + 1;
    results = op.call("body", arguments);
    if (results.size() <= carries) throw Error("its body must give a condition and each carry");
    condition = reshape(op.recorder().value_of(results.front()), {});
    results.erase(results.begin());
    for (size_t i = 0; i < results.size(); ++i) {
      if (i >= carries) {
        emits.push_back(op.recorder().value_of(results[i]));
      } else if (!is_fixed[i]) {
        const size_t carry = arguments[kCarries + i].value.index();
        loop.next(carry) = op.recorder().value_of(results[i]);
        op.align({loop.carry(carry), loop.next(carry)});
        results[i] = {loop.final(carry), results[i].small};
      } else {
        results[i] = arguments[kCarries + i];
      }
    }
  }
  kScan.infer(loop.node());  // refuses a carry that changes its type

  const Counters counters = find_counters(op.evaluator(), loop);
  const std::optional<Integer> allowed = steps_while(op.evaluator(), counters, condition);
  loop.node().attributes["steps"] = to_attribute(count_steps(op, allowed));
  for (size_t i = 0; i < emits.size(); ++i) {
    Tensor& result = results[carries + i];
    result = {loop.add_emit(emits[i]), result.small};
  }
  list_counters(loop, counters);
  return results;
}

}  // namespace

Operators loop_operators() { return {{"Loop", kAnyNumber, record_loop, std::nullopt}}; }

}  // namespace lmc::onnx
