#include "tools/check/input_ranges.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"

namespace lmc {
namespace {

using ValueSet = std::unordered_set<Value>;

bool is_integer(Value value) { return !value.type().is_float() && value.dtype() != DType::kBool; }

/// The values whose numbers pass into `value`, as opposed to choosing among them.
Values feeders(Value value) {
  Node* node = value.node();
  const size_t index = value.index();
  if (node == nullptr) {
    Node* owner = value.region()->owner;
    if (owner == nullptr) return {};
    const Scan scan(*owner);
    if (index < scan.carry_count()) return {scan.initial(index), scan.next(index)};
    return {owner->operand(index)};
  }
  if (node->is(kScan)) return {node->body->yields[index]};
  if (node->op().kind == OpKind::kLookup) return {node->operand(0)};
  return node->operands;
}

/// `value` and every integer that it is made from.
ValueSet sources_of(Value value) {
  ValueSet sources;
  for (Values pending{value}; !pending.empty();) {
    const Value next = pending.back();
    pending.pop_back();
    if (!is_integer(next) || !sources.insert(next).second) continue;
    std::ranges::copy(feeders(next), std::back_inserter(pending));
  }
  return sources;
}

/// The extent of the iota that `value` is made from, or 0.
int64_t count_positions(Value value) {
  int64_t count = 0;
  for (Value source : sources_of(value)) {
    if (const Node* iota = source.made_by(kIota)) {
      count = std::max(count, source.shape()[iota->integer("axis")].extent());
    }
  }
  return count;
}

void restrict(InputRanges& ranges, Value value, int64_t low, int64_t high) {
  const InputRange wanted{static_cast<double>(low), static_cast<double>(high)};
  for (Value source : sources_of(value)) {
    if (source.node() != nullptr || source.region()->owner != nullptr) continue;
    InputRange& range = ranges.try_emplace(source.name(), wanted).first->second;
    range.high = std::min(range.high, wanted.high);
    range.low = std::min(range.low, wanted.low);
  }
}

InputRange usual_range(const Type& type) {
  if (type.dtype == DType::kBool) return {0, 1};
  if (!type.is_float()) return {1, 4};
  // A lone number is usually a rate, a scale or a temperature.
  return type.rank() == 0 ? InputRange{0.5, 1} : InputRange{-1, 1};
}

}  // namespace

InputRanges infer_input_ranges(Function& function) {
  InputRanges ranges;
  walk(function.body, [&](const Node& node) {
    if (has_axis(node, AxisUse::Kind::kIndexed)) {
      const AxisMap table = axis_map(node, 0);
      const auto axis = std::ranges::find(table, AxisUse::Kind::kIndexed, &AxisUse::kind);
      const int64_t ids = node.operand(0).shape()[axis - table.begin()].extent();
      restrict(ranges, node.operand(1), 0, ids - 1);
    } else if (node.is(kEqual) || node.is(kLess) || node.is(kLessEqual)) {
      for (const size_t side : {0, 1}) {
        const int64_t count = count_positions(node.operand(1 - side));
        if (count == 0) continue;
        // A short length would leave most of the work unseen.
        if (node.is(kEqual))
          restrict(ranges, node.operand(side), 0, count - 1);
        else
          restrict(ranges, node.operand(side), (count + 1) / 2, count);
      }
    }
  });
  for (Value input : function.body.arguments()) {
    ranges.try_emplace(input.name(), usual_range(input.type()));
  }
  return ranges;
}

}  // namespace lmc
