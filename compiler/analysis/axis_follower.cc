#include "compiler/analysis/axis_follower.h"

#include <algorithm>
#include <ranges>

#include "compiler/ir/axis_map.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/custom_gradient.h"
#include "compiler/ops/ops.h"

namespace lmc {

const Node* AxisFollower::find_meeting() {
  for (size_t known = 0; known != places_.size();) {
    known = places_.size();
    for (const Node& node : scan_.body().nodes) {
      if (!passes(node)) return &node;
    }
    for (size_t i = 0; i < scan_.carry_count(); ++i) {
      const auto found = places_.find(scan_.next(i));
      if (found == places_.end() || reaches(scan_.carry(i), found->second)) continue;
      return scan_.next(i).node() ? scan_.next(i).node() : &scan_.node();
    }
  }
  return nullptr;
}

std::optional<AxisFollower::Places> AxisFollower::find_cuts() {
  for (size_t known = 0; known != places_.size();) {
    if (find_meeting()) return std::nullopt;
    known = places_.size();
    for (size_t i = 0; i < scan_.carry_count(); ++i) {
      const auto found = places_.find(scan_.carry(i));
      if (found != places_.end() && !reaches(scan_.next(i), found->second)) return std::nullopt;
    }
    for (const Node& node : scan_.body().nodes | std::views::reverse) {
      if (!passes_back(node)) return std::nullopt;
    }
  }
  // A gradient rule of the user's need not be linear. Unless all of it is cut, it must see the sum
  // over all indices.
  bool splits_a_rule = false;
  walk(scan_.body(),
       [&](const Node& node) { splits_a_rule |= node.is(kCustomGradient) && !cuts_all_of(node); });
  return splits_a_rule ? std::nullopt : std::optional(places_);
}

bool AxisFollower::cuts_all_of(const Node& rule) const {
  const auto result = places_.find(rule.result());
  return result != places_.end() && std::ranges::all_of(rule.operands, [&](Value x) {
           return places_.contains(x) && places_.at(x) == result->second;
         });
}

bool AxisFollower::passes(const Node& node) {
  const Values used = inputs(node);
  for (size_t i = 0; i < used.size(); ++i) {
    const auto found = places_.find(used[i]);
    if (found == places_.end()) continue;
    if (i >= node.operands.size()) return false;
    if (i > 0 && node.is(kCustomGradient)) continue;
    const std::optional<int64_t> to = axis_map(node, i)[found->second].to;
    if (!to || !reaches(node.result(), *to)) return false;
  }
  return true;
}

// An axis must come from an operand, unless the result is the same all along it.
bool AxisFollower::passes_back(const Node& node) {
  for (const Value result : node.results()) {
    if (!places_.contains(result)) continue;
    bool has_source = node.is(kBroadcast) || node.is(kConstant);
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const AxisMap map = axis_map(node, i);
      const auto source = std::ranges::find(map, places_.at(result), &AxisUse::to);
      if (source == map.end()) continue;
      if (!reaches(node.operand(i), source - map.begin())) return false;
      has_source = true;
    }
    if (!has_source) return false;
  }
  return true;
}

bool AxisFollower::reaches(Value value, int64_t axis) {
  return places_.try_emplace(value, axis).first->second == axis;
}

}  // namespace lmc
