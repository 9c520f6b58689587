#pragma once

#include "compiler/ir/graph.h"
#include "compiler/ir/op_def.h"

namespace lmc {

/// The loop over time.
///
///   operands         initial carries, then sequences [steps, ...]
///   body arguments   carries, then one slice of each sequence
///   body yields      next carries, then emitted values
///   results          final carries, then each emitted value stacked [steps, ...]
///
/// Attributes: `carries`, `steps`, `reverse` (0 or 1; slices and emits keep their time index
/// either way).
extern const RegisteredOp kScan;

/// A scan node seen by its parts.
class Scan {
 public:
  explicit Scan(Node& node) : node_(&node) {}
  /// An empty scan at the insertion point.
  static Scan create(Dim steps, bool reverse);

  Node& node() const { return *node_; }
  Region& body() const { return *node_->body; }
  Dim steps() const { return node_->dim("steps"); }
  bool reverse() const { return node_->integer("reverse") != 0; }

  size_t carry_count() const { return node_->integer("carries"); }
  size_t sequence_count() const { return node_->operands.size() - carry_count(); }
  size_t emit_count() const { return body().yields.size() - carry_count(); }

  Value& initial(size_t carry) const { return node_->operands.at(carry); }
  Value carry(size_t carry) const { return body().arguments().at(carry); }
  Value& next(size_t carry) const { return body().yields.at(carry); }
  Value final(size_t carry) const { return node_->result(carry); }

  Value& sequence(size_t index) const { return node_->operands.at(carry_count() + index); }
  Value slice(size_t index) const { return body().arguments().at(carry_count() + index); }

  Value& emit(size_t index) const { return body().yields.at(carry_count() + index); }
  Value stacked(size_t index) const { return node_->result(carry_count() + index); }

  /// Returns the new carry's index. It yields itself until `next` is set.
  size_t add_carry(Value initial);
  /// Returns the sequence's slice; one that the scan already has is reused.
  Value add_sequence(Value sequence);
  /// Returns the stacked result; one that the scan already has is reused.
  Value add_emit(Value value);

  /// Nothing may use what is erased.
  void erase_carry(size_t index);
  void erase_sequence(size_t index);
  void erase_emit(size_t index);

 private:
  Node* node_;
};

}  // namespace lmc
