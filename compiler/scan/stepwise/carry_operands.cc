#include "compiler/scan/stepwise/carry_operands.h"

#include <algorithm>

#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/dead_code.h"
#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

bool is_argument(Scan scan, Value value) { return !value.node() && value.region() == &scan.body(); }

bool is_carry(Scan scan, Value value) {
  return is_argument(scan, value) && value.index() < scan.carry_count();
}

// What an argument of the body is at the first step.
Value at_first_step(Scan scan, Value argument) {
  if (is_carry(scan, argument)) return scan.initial(argument.index());
  const Value sequence = scan.sequence(argument.index() - scan.carry_count());
  return reshape(slice(sequence, 0, scan.reverse() ? scan.steps() - 1 : 0, 1), argument.shape());
}

Value next_steps(Scan scan) {
  const InsertionPoint before(scan.node());
  const Value steps = iota({DType::kI32, {scan.steps()}}, 0);
  if (scan.reverse()) return maximum(steps - 1, 0);
  return minimum(steps + 1, extent_of(scan.steps() - 1, DType::kI32));
}

Value at_next_step(Scan scan, Value argument) {
  if (is_carry(scan, argument)) return scan.next(argument.index());
  const Value sequence = scan.sequence(argument.index() - scan.carry_count());
  return gather(sequence, scan.add_sequence(next_steps(scan)));
}

bool is_copy(const Node& node) { return node.is(kCast) || node.is(kConcat); }

// Whether the value is only the body's arguments, cast and joined.
bool copies_arguments(Scan scan, Value value) {
  if (!value.node()) return is_argument(scan, value);
  return is_copy(*value.node()) && std::ranges::all_of(value.node()->operands, [&](Value operand) {
           return copies_arguments(scan, operand);
         });
}

bool is_worth_carrying(Scan scan, const Node& node) {
  return is_copy(node) && is_short_float(node.result().dtype()) &&
         std::ranges::any_of(node.operands, [&](Value x) { return is_carry(scan, x); }) &&
         copies_arguments(scan, node.result());
}

Value copy_at(Scan scan, Value copy, Value (*step)(Scan, Value)) {
  const Node* node = copy.node();
  if (!node) return step(scan, copy);
  Values parts;
  for (Value operand : node->operands) parts.push_back(copy_at(scan, operand, step));
  return node->is(kCast) ? cast(parts[0], copy.dtype()) : concat(parts, node->integer("axis"));
}

void carry(Scan scan, Value copy) {
  const InsertionPoint before(scan.node());
  const size_t index = scan.add_carry(copy_at(scan, copy, at_first_step));
  const InsertionPoint end(scan.body());
  const Value next = copy_at(scan, copy, at_next_step);
  scan.next(index) = next;
  replace_uses(scan.body(), {{copy, scan.carry(index)}});
}

void carry_copies(Scan scan) {
  std::vector<const Node*> nodes;  // The body grows.
  for (const Node& node : scan.body().nodes) nodes.push_back(&node);
  for (const Node* node : nodes) {
    if (is_worth_carrying(scan, *node)) carry(scan, node->result());
  }
}

const RegisteredPass kPass({
    .name = "carry-operands",
    .summary = "have a stepwise scan carry the 16-bit copy of a carry",
    .run = on_each_function<carry_operands>,
});

}  // namespace

void carry_operands(Function& function) {
  for (Scan scan : scans_inside_out(function.body)) {
    if (!has_own_kernel(scan.node()) && scan.steps() != 0) carry_copies(scan);
  }
  eliminate_dead_code(function.body);
}

}  // namespace lmc
