#include "compiler/analysis/wide_values.h"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "compiler/ops/ops.h"

namespace lmc {
namespace {

// Four gates are not wide.
constexpr int64_t kLeastRatio = 8;

std::optional<int64_t> elements_of(Value value) {
  const Dim elements = value.type().elements();
  return elements.is_static() || elements.bounds() ? std::optional(elements.bound()) : std::nullopt;
}

size_t count_uses(Value value, const Region& body) {
  size_t uses = std::ranges::count(body.yields, value);
  for (const Node& node : body.nodes) uses += std::ranges::count(inputs(node), value);
  return uses;
}

}  // namespace

WideValues::WideValues(Scan scan) {
  for (const Value argument : scan.body().arguments()) {
    if (argument.index() < scan.carry_count() && is_accumulator(scan, argument.index())) continue;
    const std::optional<int64_t> elements = elements_of(argument);
    most_ = std::max(most_, elements ? kLeastRatio * *elements : INT64_MAX);
  }
}

bool WideValues::contains(Value value) const { return elements_of(value).value_or(0) > most_; }

bool is_accumulator(Scan scan, size_t carry) {
  const Node* sum = scan.next(carry).made_by(kAdd);
  return sum && sum->operand(0) == scan.carry(carry) &&
         count_uses(scan.carry(carry), scan.body()) == 1 &&
         count_uses(sum->result(), scan.body()) == 1;
}

}  // namespace lmc
