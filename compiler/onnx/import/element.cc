#include "compiler/onnx/import/element.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/analysis/constants.h"
#include "compiler/ops/ops.h"

namespace lmc::onnx {
namespace {

/// Beyond this, a float's product with an extent may round.
constexpr int64_t kMaxDenominator = 1024;
/// Formulas are walked and freed by recursion, and a file may chain any number of operators.
constexpr int kMaxDepth = 256;

std::optional<Element> to_fraction(const Element& x) {
  if (!x.real) return x;
  for (int64_t denominator = 1; denominator <= kMaxDenominator; denominator *= 2) {
    const double scaled = *x.real * static_cast<double>(denominator);
    if (convert(scaled, DType::kI64) == scaled) {
      return Element{static_cast<int64_t>(scaled), denominator};
    }
  }
  return std::nullopt;
}

/// Whether a float holds the fraction without rounding.
bool is_exact(const Element& x) {
  const int64_t denominator = x.denominator.number().value_or(0);
  return denominator > 0 && denominator <= kMaxDenominator &&
         std::has_single_bit(static_cast<uint64_t>(denominator));
}

Integer rounded_down(const Element& x) {
  const Integer toward_zero = x.numerator / x.denominator;
  const Integer is_negative = less(x.numerator * x.denominator, 0);
  return toward_zero - is_negative * !equal(toward_zero * x.denominator, x.numerator);
}

std::optional<Element> apply_to_numbers(const OpDef& op, const Elements& operands, DType to) {
  std::vector<double> numbers;
  for (const Element& operand : operands) numbers.push_back(*operand.number());
  const double exact = op.fold(numbers);
  const std::optional<double> held =
      is_float(to) && !std::isfinite(exact) ? exact : convert(exact, to);
  return held ? std::optional(Element::of(*held, to)) : std::nullopt;
}

std::optional<Element> apply_to_one(const OpDef& op, const Element& x, DType to) {
  const auto& [above, below, real] = x;
  if (&op == &kCast) {
    if (to == DType::kBool) return Element{!equal(above, 0)};
    return is_float(to) ? x : Element{above / below};
  }
  if (&op == &kNegate) return Element{0 - above, below};
  if (op.name == "floor") return Element{rounded_down(x)};
  if (!is_exact(x)) return std::nullopt;
  if (op.name == "logical_not") return Element{!above};
  if (op.name == "sign") return Element{less(0, above) - less(above, 0)};
  if (&op == &kAbs) return Element{maximum(above, 0 - above), below};
  return std::nullopt;
}

/// `condition` is that of a select.
std::optional<Element> apply_to_two(const OpDef& op, const Element& x, const Element& y,
                                    const Integer& condition) {
  const Integer a = x.numerator * y.denominator;
  const Integer b = y.numerator * x.denominator;
  const Integer common = x.denominator * y.denominator;
  // A rounded quotient stays on its side of each whole number if it is only shifted.
  if (!is_exact(x) && !is_exact(y)) return std::nullopt;
  if (&op == &kAdd) return Element{a + b, common};
  if (&op == &kSubtract) return Element{a - b, common};
  if (!is_exact(x) || !is_exact(y)) return std::nullopt;
  if (&op == &kMultiply) return Element{x.numerator * y.numerator, common};
  if (&op == &kDivide) return Element{a, b};
  if (&op == &kQuotient) return Element{a / b};
  if (&op == &kMaximum) return Element{maximum(a, b), common};
  if (&op == &kMinimum) return Element{minimum(a, b), common};
  if (&op == &kSelect) return Element{select(condition, a, b), common};
  if (&op == &kEqual) return Element{equal(a, b)};
  if (&op == &kLess) return Element{less(a, b)};
  if (&op == &kLessEqual) return Element{!less(b, a)};
  if (op.name == "logical_and") return Element{select(a, b, a)};
  if (op.name == "logical_or") return Element{select(a, a, b)};
  if (op.name == "logical_xor") return Element{select(a, !b, b)};
  return std::nullopt;
}

}  // namespace

Element Element::of(Number number, DType dtype) {
  if (!is_float(dtype)) {
    return {number.wide() ? *number.wide() : static_cast<int64_t>(number.nearest())};
  }
  return {.real = convert(number.nearest(), dtype).value_or(number.nearest())};
}

std::optional<double> Element::number() const {
  if (real || !numerator.number() || denominator.number() != 1) return real;
  return static_cast<double>(*numerator.number());
}

std::optional<Integer> Element::whole() const {
  const std::optional<Element> fraction = to_fraction(*this);
  if (!fraction || fraction->denominator.number() != 1) return std::nullopt;
  return fraction->numerator;
}

std::optional<Element> apply(const OpDef& op, const Elements& operands, DType from, DType to) {
  if (&op == &kStopGradient) return operands[0];
  if (&op == &kSelect && operands[0].number()) return operands[operands[0].number() != 0 ? 1 : 2];
  const auto is_number = [](const Element& x) { return x.number().has_value(); };
  if (op.fold && (is_float(from) || is_float(to)) && std::ranges::all_of(operands, is_number)) {
    return apply_to_numbers(op, operands, to);
  }
  if (is_short_float(to)) return std::nullopt;

  Elements x;
  for (const Element& operand : operands) {
    const std::optional<Element> fraction = to_fraction(operand);
    if (!fraction) return std::nullopt;
    x.push_back(*fraction);
  }
  std::optional<Element> result = x.size() == 1
                                      ? apply_to_one(op, x[0], to)
                                      : apply_to_two(op, x[x.size() - 2], x.back(), x[0].numerator);
  if (!result || std::max(result->numerator.depth(), result->denominator.depth()) > kMaxDepth) {
    return std::nullopt;
  }
  const std::optional<int64_t> number = result->numerator.number();
  if (number && to == DType::kI32) result->numerator = static_cast<int32_t>(*number);
  return result;
}

}  // namespace lmc::onnx
