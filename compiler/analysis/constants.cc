#include "compiler/analysis/constants.h"

#include <cmath>

#include "compiler/ops/ops.h"

namespace lmc {
namespace {

double round_to_bf16(double number) {
  constexpr int kSignificantBits = 8;
  int exponent = 0;
  const double fraction = std::frexp(static_cast<float>(number), &exponent);
  const double digits = std::nearbyint(std::ldexp(fraction, kSignificantBits));
  return static_cast<float>(std::ldexp(digits, exponent - kSignificantBits));
}

std::optional<double> if_below(double number, double limit) {
  if (std::abs(number) < limit) return number;
  return std::nullopt;
}

}  // namespace

std::optional<double> constant_value(Value value) {
  const Node* node = value.made_by(kConstant);
  if (!node) return std::nullopt;
  const Dim* dim = std::get_if<Dim>(&node->attributes.at("value"));
  if (dim && !dim->is_static()) return std::nullopt;
  return convert(node->number("value"), value.dtype());
}

std::optional<double> convert(double number, DType dtype) {
  switch (dtype) {
    case DType::kBool:
      return number != 0;
    case DType::kI32:
      return if_below(std::trunc(number), 0x1p31);
    case DType::kI64:
      return if_below(std::trunc(number), 0x1p53);
    case DType::kBF16:
      return if_below(round_to_bf16(number), INFINITY);
    case DType::kF32:
      return if_below(static_cast<float>(number), INFINITY);
    case DType::kF64:
      break;
  }
  return if_below(number, INFINITY);
}

}  // namespace lmc
