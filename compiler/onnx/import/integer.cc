#include "compiler/onnx/import/integer.h"

#include <algorithm>
#include <iterator>
#include <limits>

#include "compiler/ir/division.h"
#include "compiler/ops/ops.h"
#include "support/error.h"

namespace lmc::onnx {
namespace {

constexpr int kMaxQuotientTerms = 256;

/// Whether a + gap <= b, whatever the dimensions are. False if that is not plain to see.
bool is_below(const Integer& a, const Integer& b, int64_t gap) {
  if (!a.polynomial() || !b.polynomial()) return false;
  if (a.number() && b.number()) return gap > 0 ? a.number() < b.number() : a.number() <= b.number();
  const Dim difference = *b.polynomial() - *a.polynomial();
  auto least = static_cast<double>(difference.constant());
  for (const auto& [symbols, coefficient] : difference.terms()) {
    if (coefficient < 0) return false;
    if (std::ranges::none_of(symbols, may_be_zero)) least += static_cast<double>(coefficient);
  }
  return least >= static_cast<double>(gap);
}

bool is_same(const Integer& a, const Integer& b) {
  return a.formula() == b.formula() && (a.formula() || *a.polynomial() == *b.polynomial());
}

struct Term {
  std::vector<std::string> symbols;
  int64_t coefficient;
};

/// The first of those of the highest degree.
Term leading_term(const Dim& dim) {
  Term lead{{}, dim.constant()};
  for (const auto& [symbols, coefficient] : dim.terms()) {
    if (symbols.size() > lead.symbols.size()) lead = {symbols, coefficient};
  }
  return lead;
}

int64_t checked_quotient(int64_t a, int64_t b) {
  if (b == 0 || (b == -1 && a == std::numeric_limits<int64_t>::min())) {
    throw Error("cannot divide {} by {}", a, b);
  }
  return a / b;
}

/// Long division. Nothing if it leaves a remainder.
std::optional<Dim> exact_quotient(Dim rest, const Dim& divisor) {
  const Term by = leading_term(divisor);
  Dim quotient = 0;
  for (int terms = 0; rest != 0; ++terms) {
    const Term lead = leading_term(rest);
    const int64_t factor = checked_quotient(lead.coefficient, by.coefficient);
    if (terms == kMaxQuotientTerms || factor * by.coefficient != lead.coefficient ||
        !std::ranges::includes(lead.symbols, by.symbols)) {
      return std::nullopt;
    }
    std::vector<std::string> symbols;
    std::ranges::set_difference(lead.symbols, by.symbols, std::back_inserter(symbols));
    const Dim term = Dim::product(factor, symbols);
    quotient = quotient + term;
    rest = rest - term * divisor;
  }
  return quotient;
}

}  // namespace

bool may_be_zero(const std::string& symbol) {
  const std::optional<Quotient> quotient = Quotient::of(symbol);
  return quotient ? !is_below(quotient->divisor, quotient->dividend, 0)
                  : symbol.starts_with(kComputedPrefix);
}

Integer::Integer(const OpDef& op, Integers operands) {
  const int depth = std::ranges::max(operands, {}, &Integer::depth).depth() + 1;
  formula_ = std::make_shared<Formula>(
      Formula{.op = &op, .operands = std::move(operands), .depth = depth});
}

Integer Integer::element(Value input, int64_t index) {
  Integer element;
  element.formula_ = std::make_shared<Formula>(Formula{.input = input, .index = index});
  return element;
}

std::optional<int64_t> Integer::number() const {
  if (formula_ || !polynomial_.is_static()) return std::nullopt;
  return polynomial_.extent();
}

int Integer::depth() const { return formula_ ? formula_->depth : 0; }

Integer operator+(const Integer& a, const Integer& b) {
  if (a.polynomial() && b.polynomial()) return a.polynomial_ + b.polynomial_;
  if (a.number() == 0 || b.number() == 0) return a.number() ? b : a;
  return {kAdd, {a, b}};
}

Integer operator-(const Integer& a, const Integer& b) {
  if (a.polynomial() && b.polynomial()) return a.polynomial_ - b.polynomial_;
  return b.number() == 0 ? a : Integer(kSubtract, {a, b});
}

Integer operator*(const Integer& a, const Integer& b) {
  if (a.polynomial() && b.polynomial()) return a.polynomial_ * b.polynomial_;
  if (a.number() == 0 || b.number() == 0) return 0;
  if (a.number() == 1 || b.number() == 1) return a.number() ? b : a;
  return {kMultiply, {a, b}};
}

Integer operator/(const Integer& a, const Integer& b) {
  if (a.number() && b.number()) return checked_quotient(*a.number(), *b.number());
  if (b.number() == 1) return a;
  if (a.polynomial() && b.polynomial()) {
    if (const std::optional<Dim> exact = exact_quotient(a.polynomial_, b.polynomial_))
      return *exact;
    if (b.number() > 0 && is_below(0, a, 0)) return floor_div(a.polynomial_, *b.number());
  }
  return {kDivide, {a, b}};
}

Integer minimum(const Integer& a, const Integer& b) {
  if (is_below(a, b, 0)) return a;
  return is_below(b, a, 0) ? b : Integer(kMinimum, {a, b});
}

Integer maximum(const Integer& a, const Integer& b) {
  if (is_below(a, b, 0)) return b;
  return is_below(b, a, 0) ? a : Integer(kMaximum, {a, b});
}

Integer less(const Integer& a, const Integer& b) {
  if (is_below(a, b, 1)) return 1;
  return is_below(b, a, 0) ? Integer(0) : Integer(kLess, {a, b});
}

Integer equal(const Integer& a, const Integer& b) {
  if (is_same(a, b)) return 1;
  return is_below(a, b, 1) || is_below(b, a, 1) ? Integer(0) : Integer(kEqual, {a, b});
}

Integer select(const Integer& condition, const Integer& a, const Integer& b) {
  if (condition.number()) return condition.number() != 0 ? a : b;
  return is_same(a, b) ? a : Integer(kSelect, {condition, a, b});
}

}  // namespace lmc::onnx
