#include "compiler/kernel/formula.h"

#include "compiler/ir/division.h"
#include "support/arithmetic.h"

namespace lmc {
namespace {

using enum Formula::Operation;

std::string text_of(const Dim& dim, const Bindings* bounds) {
  std::vector<std::string> terms;
  for (const auto& [symbols, coefficient] : dim.terms()) {
    std::vector<std::string> factors;
    for (const std::string& name : symbols) {
      const std::optional<Quotient> quotient = Quotient::of(name);
      factors.push_back(
          quotient ? strf("(({}) / {})", text_of(quotient->dividend, bounds), quotient->divisor)
                   : strf("d{}", position_of(name, *bounds)));
    }
    if (coefficient != 1) factors.push_back(std::to_string(coefficient));
    terms.push_back(join(factors, " * "));
  }
  if (dim.constant() != 0 || terms.empty()) terms.push_back(std::to_string(dim.constant()));
  return join(terms, " + ");
}

std::string text_of(const Formula& formula) {
  if (!formula.step()) return text_of(formula.extent(), formula.extent().bounds());
  const auto& [operation, a, b] = *formula.step();
  if (operation == kDivideUp) return strf("({} + {}) / {}", text_of(a), b.bound() - 1, b.bound());
  return strf(operation == kAdd ? "{} + {}" : "({}) * ({})", text_of(a), text_of(b));
}

}  // namespace

Formula::Formula(Step step) : step_(std::make_shared<const Step>(std::move(step))) {}

int64_t Formula::bound() const {
  if (!step_) return extent_.bound();
  const int64_t a = step_->a.bound();
  const int64_t b = step_->b.bound();
  return step_->operation == kAdd ? a + b : step_->operation == kMultiply ? a * b : ceil_div(a, b);
}

Formula operator+(const Formula& a, const Formula& b) {
  if (!a.step_ && !b.step_) return a.extent_ + b.extent_;
  return a.is(0) ? b : Formula({kAdd, a, b});
}

Formula operator*(const Formula& a, const Formula& b) {
  if (!a.step_ && !b.step_) return a.extent_ * b.extent_;
  return a.is(1) ? b : b.is(1) ? a : Formula({kMultiply, a, b});
}

Formula ceil_div(const Formula& a, int64_t divisor) {
  if (!a.step_) {
    if (a.extent_.is_static()) return ceil_div(a.extent_.extent(), divisor);
    if (const std::optional<Dim> exact = a.extent_.divided_by(divisor)) return *exact;
  }
  return divisor == 1 ? a : Formula({kDivideUp, a, divisor});
}

int64_t position_of(const std::string& dimension, const Bindings& bounds) {
  return std::distance(bounds.begin(), bounds.find(dimension));
}

std::string source_text(const Formula& formula, std::string_view type) {
  return formula.is_static() ? text_of(formula) : strf("{}({})", type, text_of(formula));
}

}  // namespace lmc
