#include "compiler/builder/ragged.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "compiler/builder/padding_guard.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"

namespace lmc {
namespace {

void require_lengths(Value lengths) {
  if (lengths && lengths.rank() == 1 &&
      (lengths.dtype() == DType::kI32 || lengths.dtype() == DType::kI64)) {
    return;
  }
  throw Error("lengths must be i32 or i64 [batch], but got {}",
              lengths ? describe(lengths) : "an empty Value");
}

void require_leading(Value x, const Shape& leading, std::string_view what) {
  if (x.shape().size() >= leading.size() &&
      std::equal(leading.begin(), leading.end(), x.shape().begin())) {
    return;
  }
  throw Error("with lengths or resets, {} must start with the extents [{}], but got {}", what,
              join(leading, ","), describe(x));
}

/// `select`, with a condition that has only the leading axes of `if_true`.
Value select_rows(Value condition, Value if_true, const Operand& if_false) {
  Shape shape = condition.shape();
  shape.resize(if_true.rank(), 1);
  return select(reshape(condition, shape), if_true, if_false);
}

// What a body gets in the padding, where it runs too. A body that has no guard needs it finite.
double harmless_input(Value sequence) { return sequence.type().is_float() ? 1 : 0; }

/// Bools [steps, batch]: whether a step hands its carries on to the step that runs after it.
/// `continues` says whether each step belongs with the one before it in time.
Value handovers(Value continues, bool reverse) {
  const Shape& shape = continues.shape();
  if (reverse) return select(equal(iota({DType::kI32, shape}, 0), 0), 1, continues);
  const Value last = constant(1, {DType::kBool, {1, shape[1]}});
  return concat({slice(continues, 0, 1, shape[0] - 1), last}, 0);
}

/// The last of a body's arguments, and the others.
std::pair<Value, Values> split_last(Values arguments) {
  const Value last = arguments.back();
  arguments.pop_back();
  return {last, std::move(arguments)};
}

/// Keeps each row's next carries where the condition holds, and takes `others` elsewhere.
void select_carries(Value condition, Values& next, const Values& others) {
  // A step that `scan` will refuse is passed on as it is.
  for (size_t i = 0; i < std::min(next.size(), others.size()); ++i) {
    if (next[i] && next[i].type() == others[i].type()) {
      next[i] = select_rows(condition, next[i], others[i]);
    }
  }
}

/// The same body, with a step of `handovers` as a last argument. At the end of a step a reset joins
/// the pointwise work; at the start, it would stand between a carry and its product.
ScanBody with_resets(ScanBody body, Values fresh) {
  return [body = std::move(body), fresh = std::move(fresh)](const Values& all) {
    const auto [hands_over, arguments] = split_last(all);
    Step step = body(arguments);
    select_carries(hands_over, step.carries, fresh);
    return step;
  };
}

/// Follows the rows through a step, and names what mixes them, if anything does.
std::optional<std::string> follow_rows(Places& rows, Region& body, const Values& arguments,
                                       const Step& step) {
  for (Value argument : arguments) rows.add(argument);
  for (Node& node : body.nodes) {
    if (const Node* culprit = rows.follow(node)) return to_string(*culprit);
  }
  for (const Values& results : {step.carries, step.emits}) {
    for (Value result : results) {
      if (rows.are_in(result) && !rows.lead(result)) return to_string(result);
    }
  }
  return std::nullopt;
}

/// Keeps the padding out of the gradients of the step that has just been recorded.
void guard_step(const Values& arguments, const Step& step, Value is_live, Value lengths) {
  Region& body = InsertionPoint::current().region();
  Places rows(is_live.shape()[0]);
  std::optional<std::string> culprit = follow_rows(rows, body, arguments, step);
  // Rows that have one length may mix: the whole batch is then one place.
  if (culprit && lengths.made_by(kBroadcast)) {
    const InsertionPoint start(body, body.nodes.begin());
    is_live = slice(is_live, 0, 0, 1);
    rows = Places(1);
    culprit = follow_rows(rows, body, arguments, step);
  }
  if (culprit) {
    throw Error(
        "with lengths, a step must compute each row from that row alone, but {} may mix one row's "
        "padding into another row",
        *culprit);
  }
  if (stays_finite(body, arguments, step.carries)) return;
  PaddingGuard guard(rows, is_live, arguments);
  for (Node& node : body.nodes) guard.guard(node);
}

/// The same body, with a step of `within_lengths` as a last argument.
ScanBody with_lengths(ScanBody body, int64_t carries, Value lengths) {
  return [body = std::move(body), carries, lengths](const Values& all) {
    const auto [is_live, arguments] = split_last(all);
    Step step = body(arguments);
    guard_step(arguments, step, is_live, lengths);
    select_carries(is_live, step.carries, {all.begin(), all.begin() + carries});
    for (Value& emitted : step.emits) {
      if (!emitted) continue;
      require_leading(emitted, is_live.shape(), "an emit");
      emitted = select_rows(is_live, emitted, 0);
    }
    return step;
  };
}

void check(const Dim& steps, const Values& initial_carries, const Values& sequences,
           const ScanOptions& options) {
  if (options.lengths) require_lengths(options.lengths);
  if (options.resets && options.resets.rank() != 2) {
    throw Error("resets must be [steps, batch], but got {}", describe(options.resets));
  }
  const Dim batch = (options.lengths ? options.lengths : options.resets).shape().back();
  if (options.resets) require_leading(options.resets, {steps, batch}, "the resets");
  for (Value carry : initial_carries) require_leading(carry, {batch}, "a carry");
  for (Value sequence : sequences) require_leading(sequence, {steps, batch}, "a sequence");
  if (!options.reset_to.empty() &&
      !std::ranges::equal(options.reset_to, initial_carries, {}, &Value::type, &Value::type)) {
    throw Error("`reset_to` needs one value for each carry, of that carry's type");
  }
}

}  // namespace

Value within_lengths(const Dim& steps, Value lengths) {
  require_lengths(lengths);
  return iota({lengths.dtype(), {steps, lengths.shape()[0]}}, 0) < lengths;
}

Value mask_padding(Value x, Value lengths, double filler) {
  if (x.rank() < 2) throw Error("mask_padding: {} is not [steps, batch, ...]", describe(x));
  const Value is_live = within_lengths(x.shape()[0], lengths);
  require_leading(x, is_live.shape(), "a sequence");
  return select_rows(is_live, x, filler);
}

Step detail::ragged_scan(const Dim& steps, const Values& initial_carries, const Values& sequences,
                         const ScanBody& body, const ScanOptions& options) {
  check(steps, initial_carries, sequences, options);
  const ScanOptions plain{.reverse = options.reverse, .steps = steps, .stock = options.stock};
  Values carries = initial_carries;
  Values inputs = sequences;
  ScanBody step = body;

  // An empty row is all padding, so its initial carries go around the loop.
  const Value has_steps = options.lengths ? options.lengths > 0 : Value();
  if (options.lengths) {
    for (Value& carry : carries) carry = select_rows(has_steps, carry, harmless_input(carry));
    for (Value& input : inputs) input = mask_padding(input, options.lengths, harmless_input(input));
  }
  if (options.resets) {
    Value continues = equal(options.resets, 0);
    if (options.lengths) continues = mask_padding(continues, options.lengths, 1);
    inputs.push_back(handovers(continues, options.reverse));
    step = with_resets(step, options.reset_to.empty() ? carries : options.reset_to);
    if (!options.reverse && !options.reset_to.empty()) {
      const Value first = reshape(slice(continues, 0, 0, 1), {continues.shape()[1]});
      select_carries(first, carries, options.reset_to);
    }
  }
  if (!options.lengths) return scan(carries, inputs, step, plain);

  inputs.push_back(within_lengths(steps, options.lengths));
  step = with_lengths(step, std::ssize(carries), options.lengths);
  Step result = scan(carries, inputs, step, plain);
  for (size_t i = 0; i < carries.size(); ++i) {
    result.carries[i] = select_rows(has_steps, result.carries[i], initial_carries[i]);
  }
  return result;
}

}  // namespace lmc
