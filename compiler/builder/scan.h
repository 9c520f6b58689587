// The loop over time.
#pragma once

#include <functional>
#include <optional>
#include <utility>

#include "compiler/analysis/stock_cell.h"
#include "compiler/ir/graph.h"

namespace lmc {

/// What one step gives: the next carries, and the values to keep. What a scan gives has the same
/// form: the last carries, and each emit stacked as [steps, ...].
struct Step {
  Values carries;
  Values emits;
};

struct ScanOptions {
  /// From the last step to the first. Emits keep the time index of their step.
  bool reverse = false;
  /// Needed only if there is no sequence to take it from.
  std::optional<Dim> steps;
  /// An assertion: recording fails unless the body can be proved to be this cell, so that cuDNN and
  /// ONNX can run it as one operator.
  std::optional<StockCell> stock;

  /// Integers [batch]. A row runs only its first `length` steps, in either direction. In the others
  /// its carries stand still and its emits are zero, and what its sequences hold there does not
  /// matter. With this or `resets`, carries and emits are [batch, ...], and sequences
  /// [steps, batch, ...].
  Value lengths;
  /// [steps, batch], true or nonzero where a new sequence starts in a row. No carry crosses from
  /// the step before to that one, or back if the scan is reversed.
  Value resets;
  /// What the carries are after a reset. By default, the initial ones.
  Values reset_to;
};

/// Gets each carry, then one step's slice of each sequence.
using ScanBody = std::function<Step(const Values& arguments)>;

/// Runs `body` along the first axis of the sequences. It is called once, to record it, and may use
/// any value from outside.
Step scan(const Values& initial_carries, const Values& sequences, const ScanBody& body,
          const ScanOptions& options = {});

/// Calls `run` for each direction, and joins the two scans' carries and emits along their last
/// axis, the forward one's first.
Step bidirectional(const std::function<Step(bool reverse)>& run);

/// Running sums along an axis, from its end if `reverse`. Bools are counted in i32.
Value cumsum(Value x, int64_t axis, bool reverse = false);

namespace detail {

void require_argument_count(const Values& arguments, size_t count);

template <class Result, class... Arguments>
Result call_with_each(const std::function<Result(Arguments...)>& body, const Values& arguments) {
  require_argument_count(arguments, sizeof...(Arguments));
  return [&]<size_t... i>(std::index_sequence<i...>) { return body(arguments[i]...); }
  (std::index_sequence_for<Arguments...>());
}

}  // namespace detail

/// Turns a lambda with one parameter for each Value into one that takes them as a list.
template <class Lambda>
auto unpacking(Lambda lambda) {
  return [body = std::function(std::move(lambda))](const Values& arguments) {
    return detail::call_with_each(body, arguments);
  };
}

/// The same `scan`, with the body's arguments one by one:
///
///   scan({h0}, {xs}, [&](Value h, Value x) {
///     h = tanh(linear(x, w) + linear(h, r));
///     return Step{.carries = {h}, .emits = {h}};
///   })
template <class Lambda>
requires(!std::is_convertible_v<Lambda, ScanBody>) Step
    scan(const Values& initial_carries, const Values& sequences, Lambda body,
         const ScanOptions& options = {}) {
  return scan(initial_carries, sequences, ScanBody(unpacking(std::move(body))), options);
}

}  // namespace lmc
