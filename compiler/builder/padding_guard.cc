#include "compiler/builder/padding_guard.h"

#include <algorithm>
#include <cmath>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"

namespace lmc {
namespace {

/// Such a value is no worse in the padding than in a live row.
bool is_alike_in_all_rows(Value value) {
  if (const Node* node = value.made_by(kBroadcast)) return node->operand(0).rank() < value.rank();
  const Node* node = value.made_by(kConstant);
  const double* number = node ? std::get_if<double>(&node->attributes.at("value")) : nullptr;
  return number && std::isfinite(*number);
}

/// Whether the result and the derivative grow no faster than one of the operands.
bool is_at_most_linear(const Node& node, const Places& places) {
  const auto is_finite = [&](Value x) { return places.are_in(x) || is_alike_in_all_rows(x); };
  const auto is_bounded = [&](Value x) {
    return !places.are_in(x) || x.made_by(kSigmoid) || x.made_by(kTanh);
  };
  if (node.is(kAdd) || node.is(kSubtract)) return std::ranges::all_of(node.operands, is_finite);
  if (node.is(kMultiply)) {
    return std::ranges::all_of(node.operands, is_finite) &&
           std::ranges::any_of(node.operands, is_bounded);
  }
  if (node.is(kSelect)) {
    return std::ranges::all_of(node.operands,
                               [&](Value x) { return !x.made_by(kConstant) || is_finite(x); });
  }
  for (const OpDef* op :
       {&kMatmul, &kTanh, &kSigmoid, &kNegate, &kCast, &kStopGradient, &kEqual, &kLess, &kLessEqual,
        &kReshape, &kTranspose, &kBroadcast, &kSlice, &kConcat, &kPad}) {
    if (node.is(*op)) return true;
  }
  return false;
}

}  // namespace

void PaddingGuard::guard(Node& node) {
  if (node.is(kScan)) return guard_scan(node);
  const auto has_places = [&](Value x) { return places_.are_in(x); };
  if (std::ranges::none_of(node.operands, has_places)) return;
  const InsertionPoint before(node);
  const bool is_elementwise = node.op().is_elementwise();
  if (!is_elementwise && !std::ranges::all_of(node.operands, has_places)) {
    exposed_.insert(node.result());
  }
  for (Value& x : node.operands) {
    if (has_places(x)) {
      // A product's operand is a factor of the weight's gradient, and an index must be in range.
      const bool is_index = (node.is(kGather) || node.is(kPick)) && &x == &node.operands[1];
      if (exposed_.contains(x) || node.is(kMatmul) || is_index) clear(x, x);
    } else if (is_elementwise && x.type().is_float() && !x.made_by(kConstant)) {
      clear(x, node.result());
    }
  }
}

void PaddingGuard::guard_scan(Node& node) {
  const Scan scan(node);
  const auto clear_each = [&](Values& values, const Values& likes) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (places_.are_in(likes[i])) clear(values[i], likes[i]);
    }
  };
  for (Node& inner : scan.body().nodes) guard(inner);

  Values likes = node.operands;
  for (size_t i = 0; i < scan.carry_count(); ++i) likes[i] = scan.carry(i);
  const InsertionPoint before(node);
  clear_each(node.operands, likes);

  likes = scan.body().yields;
  for (size_t i = 0; i < scan.carry_count(); ++i) likes[i] = scan.carry(i);
  const InsertionPoint end(scan.body());
  clear_each(scan.body().yields, likes);
}

void PaddingGuard::clear(Value& x, Value like) const {
  x = select(places_.spread(is_live_, like), x, 0);
}

bool is_finite_everywhere(const Region& step, const Places& places) {
  return std::ranges::all_of(step.nodes, [&](const Node& node) {
    return std::ranges::none_of(node.results(), [&](Value x) { return places.are_in(x); }) ||
           is_at_most_linear(node, places);
  });
}

}  // namespace lmc
