#include "compiler/ir/type.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "compiler/ir/bounds.h"
#include "compiler/ir/division.h"
#include "support/error.h"

namespace lmc {
namespace {

// clang-format off
constexpr ElementType kElementTypes[] = {
    {DType::kBool, "bool", 1, 0, "bool", "BOOL"},
    {DType::kI32, "i32", 4, 0, "int", "INT32"},
    {DType::kI64, "i64", 8, 0, "i64", "INT64"},
    {DType::kBF16, "bf16", 2, 7, "bf16", "BFLOAT16"},
    {DType::kF32, "f32", 4, 23, "float", "FLOAT"},
    {DType::kF64, "f64", 8, 52, "double", "DOUBLE"},
    {DType::kF16, "f16", 2, 10, "f16", "FLOAT16"},
};
// clang-format on

// Products of sums grow exponentially, and a model file may ask for any.
constexpr size_t kMaxTerms = 256;
constexpr size_t kMaxDegree = 32;

int64_t checked_sum(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) throw Error("the extent {} + {} is too large", a, b);
  return sum;
}

int64_t checked_product(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) throw Error("the extent {} * {} is too large", a, b);
  return product;
}

void add_term(Dim::Terms& terms, const std::vector<std::string>& symbols, int64_t coefficient) {
  int64_t& total = terms[symbols];
  total = checked_sum(total, coefficient);
  if (total == 0) terms.erase(symbols);
  if (terms.size() > kMaxTerms || symbols.size() > kMaxDegree) {
    throw Error("a symbolic extent has more than {} terms or {} factors", kMaxTerms, kMaxDegree);
  }
}

/// The term of the highest degree, and of those the last. That order is kept by multiplying.
std::pair<std::vector<std::string>, int64_t> leading_term(const Dim& dim) {
  std::pair<std::vector<std::string>, int64_t> leading{{}, dim.constant()};
  for (const auto& term : dim.terms()) {
    if (term.first.size() >= leading.first.size()) leading = term;
  }
  return leading;
}

int64_t value_of(const std::string& symbol, const Bindings& bindings) {
  if (const auto bound = bindings.find(symbol); bound != bindings.end()) return bound->second;
  const std::optional<Quotient> quotient = Quotient::of(symbol);
  if (!quotient) throw Error("the dimension '{}' is not declared", symbol);
  return quotient->dividend.evaluate(bindings) / quotient->divisor;
}

}  // namespace

std::span<const ElementType> element_types() { return kElementTypes; }

const ElementType& element_type(DType dtype) {
  const auto index = static_cast<size_t>(dtype);
  if (index >= std::size(kElementTypes)) throw InternalError("there is no element type {}", index);
  return kElementTypes[index];
}

bool is_float(DType dtype) { return element_type(dtype).fraction_bits > 0; }

bool is_short_float(DType dtype) { return is_float(dtype) && byte_size(dtype) < 4; }

DType computed_in(DType dtype) { return is_short_float(dtype) ? DType::kF32 : dtype; }

bool widens_exactly(DType from, DType to) {
  const int more_bits = 8 * static_cast<int>(byte_size(to) - byte_size(from));
  const int more_fraction = element_type(to).fraction_bits - element_type(from).fraction_bits;
  const int more_exponent = more_bits - more_fraction;
  return is_float(from) && is_float(to) && more_fraction >= 0 && more_exponent >= 0;
}

int64_t byte_size(DType dtype) { return element_type(dtype).bytes; }

std::string to_string(DType dtype) { return std::string(element_type(dtype).name); }

DType parse_dtype(std::string_view text) {
  std::vector<std::string_view> names;
  for (const ElementType& type : kElementTypes) {
    if (type.name == text) return type.dtype;
    names.push_back(type.name);
  }
  throw Error("unknown element type '{}': choose from {}", text, join(names, ", "));
}

bool can_hold(DType dtype, Number written) {
  if (is_float(dtype)) return true;
  if (written.wide()) return dtype == DType::kI64;
  const double number = written.nearest();
  if (dtype == DType::kBool) return number == 0 || number == 1;
  const double limit = dtype == DType::kI32 ? 0x1p31 : 0x1p63;
  return number == std::trunc(number) && -limit <= number && number < limit;
}

Dim::Dim(int64_t constant, Terms terms, const Dim& a, const Dim& b) : constant_(constant) {
  if (terms.empty()) return;
  const Dim& bounded = a.bounds() ? a : b;
  symbols_ = std::make_shared<const Symbols>(
      Symbols{std::move(terms), bounded.bounds() ? bounded.symbols_->bounds : nullptr});
}

Dim Dim::symbol(std::string name, std::shared_ptr<const Bindings> bounds) {
  Symbols symbols{.bounds = std::move(bounds)};
  symbols.terms[{std::move(name)}] = 1;
  Dim dim;
  dim.symbols_ = std::make_shared<const Symbols>(std::move(symbols));
  return dim;
}

const Dim::Terms& Dim::terms() const {
  static const Terms kNone;
  return symbols_ ? symbols_->terms : kNone;
}

Dim Dim::product(int64_t coefficient, const std::vector<std::string>& symbols) {
  Dim term = coefficient;
  for (const std::string& name : symbols) term = term * symbol(name);
  return term;
}

int64_t Dim::extent() const {
  if (bounds()) throw NeedsFixedShape("a number is needed where the extent is {}", *this);
  if (!is_static()) throw InternalError("the extent {} is not bound yet", *this);
  return constant_;
}

int64_t Dim::evaluate(const Bindings& bindings) const {
  int64_t total = constant_;
  for (const auto& [symbols, coefficient] : terms()) {
    int64_t term = coefficient;
    for (const std::string& symbol : symbols)
      term = checked_product(term, value_of(symbol, bindings));
    total = checked_sum(total, term);
  }
  return total;
}

Dim operator+(const Dim& a, const Dim& b) {
  const int64_t constant = checked_sum(a.constant_, b.constant_);
  if (a.is_static() && b.is_static()) return constant;
  Dim::Terms terms = a.terms();
  for (const auto& [symbols, coefficient] : b.terms()) add_term(terms, symbols, coefficient);
  return {constant, std::move(terms), a, b};
}

Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }

Dim operator*(const Dim& a, const Dim& b) {
  const int64_t constant = checked_product(a.constant_, b.constant_);
  if (a.is_static() && b.is_static()) return constant;
  Dim::Terms terms;
  for (const auto& [left, factor] : a.terms()) {
    add_term(terms, left, checked_product(factor, b.constant_));
    for (const auto& [right, other_factor] : b.terms()) {
      std::vector<std::string> symbols;
      std::ranges::merge(left, right, std::back_inserter(symbols));
      add_term(terms, symbols, checked_product(factor, other_factor));
    }
  }
  for (const auto& [right, factor] : b.terms()) {
    add_term(terms, right, checked_product(a.constant_, factor));
  }
  return {constant, std::move(terms), a, b};
}

// By long division.
std::optional<Dim> Dim::divided_by(const Dim& divisor) const {
  const auto [divisor_symbols, divisor_coefficient] = leading_term(divisor);
  if (divisor_coefficient == 0) return std::nullopt;
  Dim quotient;
  for (Dim rest = *this; rest != 0;) {
    const auto [symbols, coefficient] = leading_term(rest);
    if (coefficient % divisor_coefficient != 0 || !std::ranges::includes(symbols, divisor_symbols))
      return std::nullopt;
    std::vector<std::string> left;
    std::ranges::set_difference(symbols, divisor_symbols, std::back_inserter(left));
    Dim term = coefficient / divisor_coefficient;
    for (const std::string& name : left) term = term * symbol(name, rest.symbols_->bounds);
    quotient = quotient + term;
    rest = rest - term * divisor;
  }
  return quotient;
}

std::string to_string(const Dim& dim) {
  std::string text;
  const auto append = [&text](const std::string& term) {
    text += text.empty() || term.starts_with('-') ? term : "+" + term;
  };
  for (const auto& [symbols, coefficient] : dim.terms()) {
    const std::string product = join(symbols, "*");
    if (coefficient == 1 || coefficient == -1) {
      append(coefficient < 0 ? "-" + product : product);
    } else {
      append(strf("{}*{}", coefficient, product));
    }
  }
  if (dim.constant_ != 0 || text.empty()) append(std::to_string(dim.constant_));
  return text;
}

Shape to_shape(const Extents& extents) { return {extents.begin(), extents.end()}; }

Extents to_extents(const Shape& shape) {
  Extents extents(shape.size());
  std::ranges::transform(shape, extents.begin(), &Dim::extent);
  return extents;
}

std::string to_string(const Shape& shape) { return strf("[{}]", join(shape, ",")); }

Dim Type::elements() const {
  Dim product = 1;
  for (const Dim& dim : shape) product = product * dim;
  return product;
}

Extents Type::extents() const { return to_extents(shape); }

int64_t Type::bytes() const { return checked_product(elements().extent(), byte_size(dtype)); }

std::string to_string(const Type& type) { return to_string(type.dtype) + to_string(type.shape); }

}  // namespace lmc
