#include "compiler/analysis/signed_zeros.h"

#include "compiler/analysis/constants.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"

namespace lmc {
namespace {

/// Whether the node is a function of one value that is the same at both zeros, as x * x is.
bool forgets_the_sign(const Node& node) {
  ValueSet variables;
  std::vector<double> above;
  std::vector<double> below;
  for (Value operand : node.operands) {
    const std::optional<double> number = constant_value(operand);
    if (!number) variables.insert(operand);
    above.push_back(number.value_or(0.0));
    below.push_back(number.value_or(-0.0));
  }
  const auto fold = node.op().fold;
  return fold && variables.size() == 1 && same_bits(fold(above), fold(below));
}

Values sources_of_the_sign(Value value) {
  if (value.node() && forgets_the_sign(*value.node())) return {};
  Values found = sources(value);
  std::erase_if(found, [](Value x) { return !x.type().is_float(); });
  return found;
}

}  // namespace

ValueSet values_with_telling_zeros(Region& body) {
  Values divisors;
  walk(body, [&](const Node& node) {
    if (node.is(kDivide)) divisors.push_back(node.operand(1));
    if (node.is(kRsqrt) || (node.is(kPow) && !forgets_the_sign(node)))
      divisors.push_back(node.operand(0));
  });
  return reachable(std::move(divisors), sources_of_the_sign);
}

}  // namespace lmc
