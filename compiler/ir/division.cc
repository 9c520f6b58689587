#include "compiler/ir/division.h"

#include <charconv>
#include <numeric>

#include "compiler/ir/bounds.h"
#include "support/error.h"

namespace lmc {
namespace {

// It bounds how deep quotients nest, and a model file may ask for any depth.
constexpr size_t kLongestQuotient = 512;

/// Cuts at each separator that no parentheses enclose.
std::vector<std::string_view> split_outermost(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  size_t start = 0;
  for (size_t i = 0, depth = 0; i < text.size(); ++i) {
    if (text[i] == '(') ++depth;
    if (text[i] == ')') --depth;
    if (text[i] != separator || depth != 0) continue;
    parts.push_back(text.substr(start, i - start));
    start = i + 1;
  }
  parts.push_back(text.substr(start));
  return parts;
}

std::optional<int64_t> to_natural(std::string_view text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  const bool is_natural = error == std::errc() && end == text.end() && number > 0;
  return is_natural ? std::optional(number) : std::nullopt;
}

/// From 0 up to the divisor, whatever the sign.
int64_t modulo(int64_t number, int64_t divisor) {
  return number % divisor + (number % divisor < 0 ? divisor : 0);
}

/// The dividend's coefficients and constant all lie below the divisor. Equal quotients should get
/// one name, so common factors cancel, and a quotient of a quotient becomes one.
Dim proper_quotient(const Dim& dividend, int64_t divisor) {
  if (dividend.is_static()) return 0;
  const Dim varying = dividend - dividend.constant();
  if (const int64_t common = std::gcd(known_factor(varying), divisor); common > 1) {
    return floor_div(varying.divided_by(common).value() + dividend.constant() / common,
                     divisor / common);
  }
  const std::string& first = varying.terms().begin()->first.front();
  if (const auto inner = Quotient::of(first); inner && varying == Dim::symbol(first)) {
    return floor_div(inner->dividend + Dim(dividend.constant()) * inner->divisor,
                     (Dim(divisor) * inner->divisor).extent());
  }
  const std::string name = strf("{}({},{})", Quotient::kName, dividend, divisor);
  if (name.size() > kLongestQuotient) throw Error("a symbolic extent has too many divisions");
  return Dim::symbol(name);
}

}  // namespace

Dim floor_div(const Dim& dividend, int64_t divisor) {
  if (divisor < 1) throw Error("cannot divide the extent {} by {}", dividend, divisor);
  Dim rest = modulo(dividend.constant(), divisor);
  for (const auto& [symbols, coefficient] : dividend.terms())
    rest = rest + Dim::product(modulo(coefficient, divisor), symbols);
  if (dividend.bounds() && !rest.is_static())
    throw NeedsFixedShape("the extent {} is divided by {}", dividend, divisor);
  const Dim multiple = dividend - rest;
  const Dim varying = multiple - multiple.constant();
  return varying.divided_by(divisor).value() + multiple.constant() / divisor +
         proper_quotient(rest, divisor);
}

Dim divide_up(const Dim& dividend, int64_t divisor) {
  if (!dividend.bounds()) return floor_div(dividend + (divisor - 1), divisor);
  if (const std::optional<Dim> exact = dividend.divided_by(divisor)) return *exact;
  const std::string name = strf("{}({},{})", Quotient::kName, dividend + (divisor - 1), divisor);
  return Dim::symbol(name, std::make_shared<const Bindings>(*dividend.bounds()));
}

std::optional<Quotient> Quotient::of(std::string_view symbol) {
  const size_t start = kName.size() + 1;
  if (symbol.size() <= start || symbol.size() > kLongestQuotient || !symbol.starts_with(kName) ||
      symbol[start - 1] != '(' || symbol.back() != ')')
    return std::nullopt;
  const auto parts = split_outermost(symbol.substr(start, symbol.size() - start - 1), ',');
  const std::optional<int64_t> divisor = to_natural(parts.back());
  if (parts.size() != 2 || !divisor) return std::nullopt;
  Dim dividend;
  for (const std::string_view factors : split_outermost(parts[0], '+')) {
    Dim term = 1;
    for (const std::string_view factor : split_outermost(factors, '*')) {
      const std::optional<int64_t> number = to_natural(factor);
      term = term * (number ? *number : Dim::symbol(std::string(factor)));
    }
    dividend = dividend + term;
  }
  return Quotient{dividend, *divisor};
}

std::set<std::string> dimensions_in(const Dim& dim) {
  std::set<std::string> names;
  for (const auto& [symbols, coefficient] : dim.terms()) {
    for (const std::string& symbol : symbols) {
      const std::optional<Quotient> quotient = Quotient::of(symbol);
      names.merge(quotient ? dimensions_in(quotient->dividend) : std::set{symbol});
    }
  }
  return names;
}

Dim substitute(const Dim& dim, const std::function<Dim(const std::string&)>& value_of) {
  Dim total = dim.constant();
  for (const auto& [symbols, coefficient] : dim.terms()) {
    Dim term = coefficient;
    for (const std::string& symbol : symbols) {
      const std::optional<Quotient> quotient = Quotient::of(symbol);
      term =
          term * (quotient ? floor_div(substitute(quotient->dividend, value_of), quotient->divisor)
                           : value_of(symbol));
    }
    total = total + term;
  }
  return total;
}

}  // namespace lmc
