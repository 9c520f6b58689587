#include "compiler/analysis/scan_form.h"

#include <unordered_map>

#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/axis_map.h"

namespace lmc {
namespace {

/// Follows one axis of a carry through the body, and through the carries into later steps.
class AxisFollower {
 public:
  AxisFollower(Scan scan, Value carry, int64_t axis) : scan_(scan), axes_{{carry, axis}} {}

  const Node* find_meeting() {
    for (size_t known = 0; known != axes_.size();) {
      known = axes_.size();
      for (const Node& node : scan_.body().nodes) {
        if (!passes(node)) return &node;
      }
      for (size_t i = 0; i < scan_.carry_count(); ++i) {
        const auto found = axes_.find(scan_.next(i));
        if (found == axes_.end() || reaches(scan_.carry(i), found->second)) continue;
        return scan_.next(i).node() ? scan_.next(i).node() : &scan_.node();
      }
    }
    return nullptr;
  }

 private:
  bool passes(const Node& node) {
    const Values used = inputs(node);
    for (size_t i = 0; i < used.size(); ++i) {
      const auto found = axes_.find(used[i]);
      if (found == axes_.end()) continue;
      if (i >= node.operands.size()) return false;
      const std::optional<int64_t> to = axis_map(node, i)[found->second].to;
      if (!to || !reaches(node.result(), *to)) return false;
    }
    return true;
  }

  /// False if it has reached another of the value's axes.
  bool reaches(Value value, int64_t axis) {
    return axes_.try_emplace(value, axis).first->second == axis;
  }

  Scan scan_;
  std::unordered_map<Value, int64_t> axes_;
};

Value fixed_operand(Scan scan, const Node& node) {
  Value fixed;
  for (const Value operand : node.operands) fixed = scan.body().defines(operand) ? fixed : operand;
  return fixed;
}

}  // namespace

ScanForm::ScanForm(Scan scan) : scan(scan), meetings(scan.carry_count()) {
  for (const Node& node : scan.body().nodes) {
    if (is_product(node)) {
      mixings.push_back({&node, fixed_operand(scan, node)});
    } else if (Reducer::of(node)) {
      mixings.push_back({&node});
    } else if (is_opaque(node)) {
      commands.push_back(&node);
    }
  }
  for (size_t i = 0; i < scan.carry_count(); ++i) {
    const Value carry = scan.carry(i);
    for (int64_t axis = 0; axis < carry.rank(); ++axis) {
      meetings[i].push_back(
          carry.shape()[axis] == 1 ? nullptr : AxisFollower(scan, carry, axis).find_meeting());
    }
  }
}

}  // namespace lmc
