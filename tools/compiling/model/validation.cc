#include "tools/compiling/model/validation.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <variant>

#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/dead_code.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"
#include "models/roles.h"

namespace lmc {
namespace {

/// Text IR may give 1 / (1 - p) to a few digits.
constexpr double kScaleTolerance = 1e-3;

/// The value whose elements this one only repeats or rearranges.
Value origin_of(Value value) {
  if (Node* scan = value.region()->owner; scan != nullptr && value.node() == nullptr) {
    const Value sequence = sequence_of(Scan(*scan), value);
    return sequence ? origin_of(sequence) : value;
  }
  const Node* node = value.node();
  if (node == nullptr) return value;
  const OpKind kind = node->op().kind;
  return kind == OpKind::kView || kind == OpKind::kLookup ? origin_of(node->operand(0)) : value;
}

std::optional<double> number_of(Value value) {
  const Node* constant = origin_of(value).made_by(kConstant);
  if (constant == nullptr || std::holds_alternative<Dim>(constant->attributes.at("value"))) {
    return std::nullopt;
  }
  return constant->number("value");
}

/// How often the mask is true, if it compares random numbers with a constant.
std::optional<double> probability_of(Value mask) {
  const Node* comparison = origin_of(mask).node();
  if (comparison == nullptr || !(comparison->is(kLess) || comparison->is(kLessEqual))) {
    return std::nullopt;
  }
  for (const size_t side : {0, 1}) {
    const std::optional<double> bound = number_of(comparison->operand(1 - side));
    if (!bound || origin_of(comparison->operand(side)).made_by(kRandom) == nullptr) continue;
    return side == 0 ? *bound : 1 - *bound;
  }
  return std::nullopt;
}

/// The x of a value that is x / `share`, or an empty Value.
Value before_scaling(Value scaled, double share) {
  const auto is_one = [](double x) { return std::abs(x - 1) <= kScaleTolerance; };
  if (const Node* quotient = scaled.made_by(kDivide)) {
    if (is_one(number_of(quotient->operand(1)).value_or(0) / share)) return quotient->operand(0);
  }
  if (const Node* product = scaled.made_by(kMultiply)) {
    for (const size_t side : {1, 0}) {
      const double factor = number_of(product->operand(side)).value_or(0);
      if (is_one(factor * share)) return product->operand(1 - side);
    }
  }
  return {};
}

/// The x of a node that is dropout of x, or an empty Value.
Value before_dropout(const Node& node) {
  const std::optional<double> chance =
      node.is(kSelect) ? probability_of(node.operand(0)) : std::nullopt;
  if (!chance) return {};
  if (number_of(node.operand(1)) == 0) return before_scaling(node.operand(2), 1 - *chance);
  if (number_of(node.operand(2)) == 0) return before_scaling(node.operand(1), *chance);
  return {};
}

/// The copy stores nothing, where a recorded function that draws would advance its counter.
bool is_copy_for_validation(const Function& function, const Module& module) {
  const std::string loss_sum = models::Roles(module.properties).name_of(models::Role::kLossSum);
  return function.name == "validate" &&
         std::ranges::count(module.globals, loss_sum, &Global::name) > 0 &&
         std::ranges::none_of(function.body.nodes,
                              [](const Node& node) { return node.is(kStore); });
}

}  // namespace

bool remove_dropout_from_validation(Module& module) {
  for (Function& function : module.functions) {
    if (!is_copy_for_validation(function, module) || !draws_random_numbers(function)) continue;
    const bool had_dropout = rewrite(function.body, [](Node& node) -> std::optional<Values> {
      // Not x itself, whose gradient would count its other uses too.
      if (const Value x = before_dropout(node)) return Values{x * 1};
      return std::nullopt;
    });
    eliminate_dead_code(function.body);
    return had_dropout;
  }
  return false;
}

bool draws_random_numbers(const Function& function) {
  return std::ranges::any_of(all_values(function.body),
                             [](Value value) { return value.made_by(kRandom) != nullptr; });
}

}  // namespace lmc
