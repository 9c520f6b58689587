#include "compiler/analysis/scan_form.h"

#include "compiler/analysis/axis_follower.h"
#include "compiler/analysis/node_kinds.h"

namespace lmc {
namespace {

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
