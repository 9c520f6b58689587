#include "compiler/kernel/pieces.h"

#include <algorithm>

#include "compiler/ops/checks.h"
#include "compiler/ops/ops.h"

namespace lmc {
namespace {

constexpr int64_t kLeastMeanElements = 32;

class Splitter {
 public:
  Splitter(const Write& whole, const Storage& storage) : whole_(whole), storage_(storage) {}

  std::vector<Write> split() {
    if (leads_to(whole_.value, &is_worth_pieces) || is_reshaped_transpose(whole_.value))
      add(whole_.value, whole_.destination);
    return std::move(writes_);
  }

 private:
  void add(Value value, const View& destination) {
    if (product(destination.extents) == 0) return;
    const Node* node = computed(value);
    if (node && is_worth_pieces(*node)) {
      const int64_t axis = node->integer("axis");
      Dim start = 0;
      for (const Value piece : node->operands) {
        add(piece, destination.sliced(axis, start, piece.shape()[axis]));
        start = start + piece.shape()[axis];
      }
    } else if (const std::optional<View> source = before_view(value, destination)) {
      add(node->operand(0), *source);
    } else {
      // As a copy, a piece is read back by the concat's users, and not computed again in them.
      const bool is_copy = whole_.kind == Write::Kind::kDefines && value != whole_.value;
      writes_.push_back({is_copy ? Write::Kind::kCopies : whole_.kind, value, Extents(value.rank()),
                         destination});
    }
  }

  /// The destination in the shape of the value's operand, if that one is better to write.
  std::optional<View> before_view(Value value, const View& destination) const {
    const Node* node = computed(value);
    if (node && node->is(kReshape)) return destination.reshaped(node->operand(0).shape());
    if (!node || !node->is(kTranspose) || !leads_to(value, &is_worth_pieces)) return std::nullopt;
    return destination.transposed(inverted(node->axes("permutation")));
  }

  /// Its node, unless the value is to be loaded from memory.
  const Node* computed(Value value) const {
    const bool is_defined_here = value == whole_.value && whole_.kind == Write::Kind::kDefines;
    return is_defined_here || !storage_.home(value) ? value.node() : nullptr;
  }

  bool leads_to(Value value, bool (*is_wanted)(const Node&)) const {
    const Node* node = computed(value);
    return node && (is_wanted(*node) || ((node->is(kReshape) || node->is(kTranspose)) &&
                                         leads_to(node->operand(0), is_wanted)));
  }

  bool is_reshaped_transpose(Value value) const {
    return value.made_by(kReshape) &&
           leads_to(value, [](const Node& node) { return node.is(kTranspose); });
  }

  const Write& whole_;
  const Storage& storage_;
  std::vector<Write> writes_;
};

}  // namespace

std::vector<Write> writes_of_pieces(const Write& whole, const Storage& storage) {
  return Splitter(whole, storage).split();
}

bool is_worth_pieces(const Node& node) {
  return node.is(kConcat) &&
         node.result().type().elements().extent() >= kLeastMeanElements * std::ssize(node.operands);
}

}  // namespace lmc
