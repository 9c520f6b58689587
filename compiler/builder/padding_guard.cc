#include "compiler/builder/padding_guard.h"

#include <algorithm>
#include <cmath>

#include "compiler/analysis/node_kinds.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/scan.h"

namespace lmc {
namespace {

/// How large a value of a step can be, from least to most.
enum class Size { kBounded, kAsACarry, kLinear, kUnknown };

/// A constant is the same in the padding as in a live row, and so is a bias.
bool is_finite_in_padding(Value outside) {
  if (const Node* node = outside.made_by(kBroadcast))
    return node->operand(0).rank() < outside.rank();
  const Node* node = outside.made_by(kConstant);
  const double* number = node ? std::get_if<double>(&node->attributes.at("value")) : nullptr;
  return number && std::isfinite(*number);
}

bool is_fraction(Value value) {
  const Node* node = value.made_by(kConstant);
  return node && is_finite_in_padding(value) && std::abs(node->number("value")) <= 1;
}

/// `sizes` has those of the operands that have places.
Size size_of(const Node& node, const std::unordered_map<Value, Size>& sizes) {
  Size largest = Size::kBounded;
  int unbounded = 0;
  bool has_weight = false;
  for (Value x : node.operands) {
    if (const auto size = sizes.find(x); size != sizes.end()) {
      largest = std::max(largest, size->second);
      unbounded += size->second != Size::kBounded;
    } else if (x.type().is_float()) {
      if (!is_matmul(node) && !is_finite_in_padding(x)) return Size::kUnknown;
      has_weight |= !is_fraction(x);
    }
  }
  if (node.op().is_bounded) return Size::kBounded;
  if (node.op().linear == Linear::kInEach) {
    if (unbounded > 1) return Size::kUnknown;
    return unbounded > 0 && has_weight ? Size::kLinear : largest;
  }
  const bool keeps_size =
      node.op().linear == Linear::kInAll && (node.op().is_elementwise() || only_rearranges(node));
  return keeps_size ? largest : Size::kUnknown;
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
      const bool is_index = node.op().kind == OpKind::kLookup && &x == &node.operands[1];
      if (exposed_.contains(x) || is_product(node) || is_index) clear(x, x);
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

bool stays_finite(const Region& step, const Values& arguments, const Values& next) {
  std::unordered_map<Value, Size> sizes;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Size of_floats = i < next.size() ? Size::kAsACarry : Size::kLinear;
    sizes[arguments[i]] = arguments[i].type().is_float() ? of_floats : Size::kBounded;
  }
  for (const Node& node : step.nodes) {
    if (std::ranges::none_of(inputs(node), [&](Value x) { return sizes.contains(x); })) continue;
    const Size size = size_of(node, sizes);
    if (size == Size::kUnknown || node.body) return false;
    sizes[node.result()] = size;
  }
  return std::ranges::all_of(next, [&](Value x) { return sizes[x] <= Size::kAsACarry; });
}

}  // namespace lmc
