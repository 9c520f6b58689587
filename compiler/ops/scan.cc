#include "compiler/ops/scan.h"

#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"

namespace lmc {
namespace {

Type slice_type(const Node& node, Value sequence) {
  const Dim steps = node.dim("steps");
  if (sequence.rank() == 0 || sequence.shape()[0] != steps) {
    reject(node, "runs {} steps, which is not the first extent of {}", steps, describe(sequence));
  }
  return {sequence.dtype(), without_first(sequence.shape())};
}

Type stacked_type(const Node& node, Value emitted) {
  return {emitted.dtype(), joined({node.dim("steps")}, emitted.shape())};
}

// Returns the number of carries.
size_t check_structure(const Node& node) {
  if (!node.body) reject(node, "needs a body");
  if (is_known_negative(node.dim("steps"))) reject(node, "cannot run {} steps", node.dim("steps"));
  const int64_t reverse = node.integer("reverse");
  if (reverse != 0 && reverse != 1) reject(node, "reverse is 0 or 1, not {}", reverse);
  if (node.body->arguments().size() != node.operands.size()) {
    reject(node, "has {} operands, but its body has {} arguments", node.operands.size(),
           node.body->arguments().size());
  }
  const int64_t carries = node.integer("carries");
  if (carries < 0 || carries > std::ssize(node.operands) ||
      carries > std::ssize(node.body->yields)) {
    reject(node, "cannot have {} carries with {} operands and {} yields", carries,
           node.operands.size(), node.body->yields.size());
  }
  return carries;
}

Types infer_scan(const Node& node) {
  const size_t carries = check_structure(node);
  const Region& body = *node.body;
  for (Value argument : body.arguments()) {
    const Value operand = node.operand(argument.index());
    const Type given = argument.index() < carries ? operand.type() : slice_type(node, operand);
    if (argument.type() != given) {
      reject(node, "{} cannot come from {}", describe(argument), describe(operand));
    }
  }
  Types types;
  for (size_t i = 0; i < body.yields.size(); ++i) {
    const Value yielded = body.yields[i];
    if (i < carries && yielded.type() != node.operand(i).type()) {
      reject(node, "carry {} starts as {}, but a step gives {}", i, describe(node.operand(i)),
             describe(yielded));
    }
    types.push_back(i < carries ? yielded.type() : stacked_type(node, yielded));
  }
  return types;
}

}  // namespace

// Its gradient needs to know which values vary, so autodiff derives it.
const RegisteredOp kScan({.name = "scan", .kind = OpKind::kCommand, .infer = infer_scan});

Scan Scan::create(Dim steps, bool reverse) {
  const InsertionPoint& point = InsertionPoint::current();
  const Attributes attributes{
      {"carries", int64_t{0}}, {"steps", std::move(steps)}, {"reverse", int64_t{reverse}}};
  Node& node = point.region().insert(point.position(), kScan, {}, attributes);
  node.body = std::make_unique<Region>();
  node.body->owner = &node;
  return Scan(node);
}

size_t Scan::add_carry(Value initial) {
  const size_t index = carry_count();
  node_->operands.insert(node_->operands.begin() + index, initial);
  body().yields.insert(body().yields.begin() + index,
                       body().insert_argument(index, initial.type()));
  node_->insert_result(index, initial.type());
  node_->attributes["carries"] = static_cast<int64_t>(index + 1);
  return index;
}

Value Scan::add_sequence(Value sequence) {
  for (size_t i = 0; i < sequence_count(); ++i) {
    if (this->sequence(i) == sequence) return slice(i);
  }
  const Value argument = body().add_argument(slice_type(*node_, sequence));
  node_->operands.push_back(sequence);
  return argument;
}

Value Scan::add_emit(Value value) {
  for (size_t i = 0; i < emit_count(); ++i) {
    if (emit(i) == value) return stacked(i);
  }
  body().yields.push_back(value);
  return node_->insert_result(node_->results().size(), stacked_type(*node_, value));
}

void Scan::erase_carry(size_t index) {
  body().erase_argument(index);
  node_->erase_result(index);
  node_->operands.erase(node_->operands.begin() + index);
  body().yields.erase(body().yields.begin() + index);
  node_->attributes["carries"] = static_cast<int64_t>(carry_count() - 1);
}

void Scan::erase_sequence(size_t index) {
  body().erase_argument(carry_count() + index);
  node_->operands.erase(node_->operands.begin() + carry_count() + index);
}

void Scan::erase_emit(size_t index) {
  node_->erase_result(carry_count() + index);
  body().yields.erase(body().yields.begin() + carry_count() + index);
}

}  // namespace lmc
