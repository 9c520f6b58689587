#include "compiler/autodiff/cotangents.h"

#include <algorithm>

#include "compiler/autodiff/scan_gradient.h"
#include "compiler/ir/origin.h"
#include "compiler/ops/ops.h"

namespace lmc {

Value Cotangents::find(Value value) const {
  const auto sum = sums_.find(value);
  return sum == sums_.end() ? Value() : sum->second;
}

Value Cotangents::or_zeros(Value value) const {
  const Value sum = find(value);
  return sum ? sum : zeros(value.type());
}

void Cotangents::add(Value value, Value term) {
  if (!term || !active_.contains(value)) return;
  Value& sum = sums_[value];
  sum = sum ? sum + term : term;
  if (sum.name().empty() && !value.name().empty()) sum.named(value.name() + ".grad");
}

void Cotangents::propagate(Node& node) {
  Values of_results;
  for (Value result : node.results()) of_results.push_back(find(result));
  if (std::ranges::all_of(of_results, std::logical_not())) return;
  if (std::ranges::none_of(inputs(node), [&](Value input) { return active_.contains(input); })) {
    return;
  }
  const Origin origin(node);
  if (node.is(kScan)) {
    propagate_through_scan(Scan(node), *this);
  } else if (node.op().gradient) {
    const Values terms = node.op().gradient(node, of_results);
    for (size_t i = 0; i < terms.size(); ++i) add(node.operand(i), terms[i]);
  }
}

}  // namespace lmc
