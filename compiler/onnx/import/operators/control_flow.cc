// If, and Scan, which is the IR's own loop but for its axes and directions.
#include <algorithm>

#include "compiler/builder/scan.h"
#include "compiler/ir/names.h"
#include "compiler/onnx/import/operators/axes.h"
#include "compiler/onnx/import/operators/operators.h"
#include "compiler/ops/ops.h"
#include "support/error.h"

namespace lmc::onnx {
namespace {

Value flip(Value sequence) {
  const Dim steps = sequence.shape()[0];
  return gather(sequence, extent_of(steps - 1, DType::kI64) - iota({DType::kI64, {steps}}, 0));
}

/// An attribute with an integer for each sequence, by default 0.
std::vector<int64_t> for_each(Operation& op, std::string_view name, size_t count) {
  std::vector<int64_t> list = op.integers(name).value_or(std::vector<int64_t>(count));
  if (list.size() != count) {
    throw Error("the attribute {} has {} values, not {}", quote(name), list.size(), count);
  }
  const auto is_direction = [](int64_t value) { return value == 0 || value == 1; };
  if (name.ends_with("directions") && !std::ranges::all_of(list, is_direction)) {
    throw Error("the attribute {} must hold only 0 and 1", quote(name));
  }
  return list;
}

Tensors record_scan(Operation& op) {
  if (op.opset() < 9) throw Error("the Scan of opset 8 is not supported");
  const int64_t scanned = op.required_integer("num_scan_inputs");
  if (scanned < 1 || scanned > static_cast<int64_t>(op.input_count())) {
    throw Error("it cannot scan {} of its {} inputs", scanned, op.input_count());
  }
  const size_t carries = op.input_count() - scanned;
  const std::vector<int64_t> input_axes = for_each(op, "scan_input_axes", scanned);
  const std::vector<int64_t> input_directions = for_each(op, "scan_input_directions", scanned);
  const int64_t direction = input_directions.front();

  Values initial;
  for (size_t i = 0; i < carries; ++i) initial.push_back(op.value(i));
  Values sequences;
  for (int64_t i = 0; i < scanned; ++i) {
    const Value x = op.value(carries + i);
    const Value sequence = move_axis(x, resolve_axis(input_axes[i], x.rank()), 0);
    sequences.push_back(input_directions[i] == direction ? sequence : flip(sequence));
    op.unify(sequences.front().shape()[0], sequence.shape()[0]);
  }

  Tensors outputs;
  const ScanBody body = [&](const Values& arguments) {
    Tensors inputs;
    for (const Value x : arguments) inputs.emplace_back(x, op.input(inputs.size()).small);
    outputs = op.call("body", inputs);
    Step step;
    for (const Tensor& output : outputs) {
      Values& values = step.carries.size() < carries ? step.carries : step.emits;
      values.push_back(op.recorder().value_of(output));
    }
    for (size_t i = 0; i < step.carries.size(); ++i) op.align({initial[i], step.carries[i]});
    return step;
  };
  const auto [last, stacked] = scan(initial, sequences, body, {.reverse = direction == 1});

  const std::vector<int64_t> axes = for_each(op, "scan_output_axes", stacked.size());
  const std::vector<int64_t> directions = for_each(op, "scan_output_directions", stacked.size());
  Tensors results(last.begin(), last.end());
  for (size_t i = 0; i < stacked.size(); ++i) {
    const Value sequence = directions[i] == direction ? stacked[i] : flip(stacked[i]);
    results.emplace_back(move_axis(sequence, 0, resolve_axis(axes[i], sequence.rank())));
  }
  for (size_t i = 0; i < results.size(); ++i) results[i].small = outputs[i].small;
  return results;
}

/// The IR does not branch, so both run.
Tensors select_between_branches(Operation& op, Value condition) try {
  Tensors results = op.call("then_branch", {});
  const Tensors others = op.call("else_branch", {});
  if (results.size() != others.size()) throw Error("its branches differ in their outputs");
  for (size_t i = 0; i < results.size(); ++i) {
    const Value a = op.recorder().value_of(results[i]);
    const Value b = op.recorder().value_of(others[i]);
    for (int64_t axis = 0; axis < a.rank() && a.rank() == b.rank(); ++axis) {
      op.unify(a.shape()[axis], b.shape()[axis]);
    }
    if (a.type() != b.type()) throw Error("its branches give {} and {}", a.type(), b.type());
    results[i] = {select(condition, a, b), results[i].small};
  }
  return results;
} catch (const Error& flaw) {
  throw Error(
      "{}\n  to fix: the condition is not known, so both branches must run: decide it with "
      "--const or --shape",
      flaw.what());
}

// PyTorch writes `squeeze` as an If on the axis's extent.
Tensors choose_branch(Operation& op) {
  const Value condition = reshape(op.value(0), {});
  const std::optional<Integer> known = op.evaluator().integer(condition);
  if (!known || !known->number()) return select_between_branches(op, condition);
  const bool holds = known->number() != 0;
  op.skip_graph(holds ? "else_branch" : "then_branch");
  return op.call(holds ? "then_branch" : "else_branch", {});
}

}  // namespace

Operators control_flow_operators() {
  return {{"Scan", kAnyNumber, record_scan, std::nullopt}, {"If", 1, choose_branch, std::nullopt}};
}

}  // namespace lmc::onnx
