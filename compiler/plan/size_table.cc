#include "compiler/plan/size_table.h"

#include "compiler/ir/division.h"
#include "schema/sizes.h"

namespace lmc {

int64_t SizeTable::operator()(const Formula& formula) {
  if (!formula.step()) return polynomial(formula.extent(), formula.extent().bounds());
  const auto& [operation, a, b] = *formula.step();
  const int64_t left = (*this)(a);
  return step(operation, left, (*this)(b));
}

std::vector<int64_t> SizeTable::operator()(const Shape& shape) {
  std::vector<int64_t> sizes;
  for (const Dim& dim : shape) sizes.push_back(polynomial(dim, dim.bounds()));
  return sizes;
}

int64_t SizeTable::polynomial(const Dim& dim, const Bindings* bounds) {
  int64_t sum = dim.constant();
  for (const auto& [symbols, coefficient] : dim.terms()) {
    int64_t term = coefficient;
    for (const std::string& name : symbols) {
      const int64_t factor = symbol(name, bounds);
      term = term == 1 ? factor : step(Formula::Operation::kMultiply, term, factor);
    }
    sum = sum == 0 ? term : step(Formula::Operation::kAdd, sum, term);
  }
  return sum;
}

int64_t SizeTable::symbol(const std::string& name, const Bindings* bounds) {
  const std::optional<Quotient> quotient = Quotient::of(name);
  if (!quotient) return Sizes::kFirst + position_of(name, *bounds);
  const auto& [dividend, divisor] = *quotient;
  return step(Formula::Operation::kDivideUp, polynomial(dividend - (divisor - 1), bounds), divisor);
}

int64_t SizeTable::step(Formula::Operation operation, int64_t a, int64_t b) {
  const int64_t next = Sizes::kFirst + static_cast<int64_t>(first_ + formulas_.size());
  const auto [known, is_new] = known_.try_emplace({operation, a, b}, next);
  if (is_new) formulas_.emplace_back(a, b, static_cast<plan::Operation>(operation));
  return known->second;
}

}  // namespace lmc
