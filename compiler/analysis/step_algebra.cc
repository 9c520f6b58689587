#include "compiler/analysis/step_algebra.h"

#include <algorithm>

#include "compiler/ops/ops.h"

namespace lmc {
namespace {

using Polynomial = StepAlgebra::Polynomial;

// Sums and products that share their operands would grow without bound.
constexpr int kMostVisits = 64;
constexpr int kMostDepth = 8;
constexpr size_t kMostMonomials = 16;

std::optional<double> number_in(Value value) {
  const Node* node = value.made_by(kConstant);
  if (!node || std::holds_alternative<Dim>(node->attributes.at("value"))) return std::nullopt;
  return node->number("value");
}

void accumulate(Polynomial& sum, double coefficient, const Values& factors) {
  const auto like = std::ranges::find_if(sum, [&](const StepAlgebra::Monomial& other) {
    return std::ranges::is_permutation(other.factors, factors);
  });
  if (like == sum.end()) return sum.push_back({coefficient, factors});
  like->coefficient += coefficient;
}

Polynomial multiplied(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  for (const auto& left : a) {
    for (const auto& right : b) {
      Values factors = left.factors;
      factors.insert(factors.end(), right.factors.begin(), right.factors.end());
      accumulate(product, left.coefficient * right.coefficient, factors);
    }
  }
  return product;
}

bool keeps_columns(const Node& node) {
  const Value x = node.operand(0);
  return x.rank() > 0 && x.shape().back() == node.result().shape().back();
}

}  // namespace

StepAlgebra::StepAlgebra(Scan scan) {
  const Values& arguments = scan.body().arguments();
  varying_.insert(arguments.begin(), arguments.end());
  std::map<std::vector<const void*>, std::vector<const Node*>> alike;
  for (const Node& node : scan.body().nodes) {
    if (std::ranges::any_of(inputs(node), [this](Value x) { return varies(x); })) {
      varying_.insert(node.results().begin(), node.results().end());
    }
    if (node.body || node.results().size() != 1) continue;
    std::vector<const void*> key{&node.op()};
    for (const Value operand : node.operands) key.push_back(first(operand).definition());
    std::vector<const Node*>& earlier = alike[key];
    const auto same = std::ranges::find_if(earlier, [&](const Node* other) {
      return same_attributes(other->attributes, node.attributes) &&
             other->result().type() == node.result().type();
    });
    if (same == earlier.end()) {
      earlier.push_back(&node);
    } else {
      firsts_[node.result()] = (*same)->result();
    }
  }
}

std::optional<std::vector<StepAlgebra::Term>> StepAlgebra::terms(Value value) const {
  std::vector<Term> found;
  std::vector<Term> pending{{value, 0}};
  for (int visits = 0; !pending.empty(); ++visits) {
    if (visits == kMostVisits) return std::nullopt;
    const Term term = pending.back();
    pending.pop_back();
    const Node* node = term.value.node();
    if (term.value.made_by(kAdd)) {
      pending.insert(pending.end(),
                     {{node->operand(1), term.start}, {node->operand(0), term.start}});
    } else if (term.value.made_by(kSlice) && node->integer("axis") == term.value.rank() - 1) {
      pending.push_back({node->operand(0), term.start + node->dim("start")});
    } else if (term.value.made_by(kBroadcast) && keeps_columns(*node)) {
      pending.push_back({node->operand(0), term.start});
    } else if (number_in(term.value) != 0.0) {
      found.push_back({first(term.value), term.start});
    }
  }
  return found;
}

std::optional<Polynomial> StepAlgebra::expand(Value value) const {
  std::optional<Polynomial> sum = expand(first(value), 0);
  if (sum) std::erase_if(*sum, [](const Monomial& each) { return each.coefficient == 0; });
  return sum;
}

std::optional<Polynomial> StepAlgebra::expand(Value value, int depth) const {
  if (const std::optional<double> number = number_in(value)) return Polynomial{{*number, {}}};
  const bool is_arithmetic = value.made_by(kAdd) || value.made_by(kSubtract) ||
                             value.made_by(kMultiply) || value.made_by(kNegate);
  if (!is_arithmetic) return Polynomial{{1, {value}}};
  if (depth == kMostDepth) return std::nullopt;

  const Node& node = *value.node();
  const auto a = node.is(kNegate) ? Polynomial() : expand(first(node.operand(0)), depth + 1);
  const auto b = expand(first(node.operands.back()), depth + 1);
  if (!a || !b) return std::nullopt;
  Polynomial result = node.is(kMultiply) ? multiplied(*a, *b) : *a;
  if (!node.is(kMultiply)) {
    const double sign = node.is(kAdd) ? 1 : -1;
    for (const Monomial& each : *b) accumulate(result, sign * each.coefficient, each.factors);
  }
  return result.size() <= kMostMonomials ? std::optional(result) : std::nullopt;
}

}  // namespace lmc
