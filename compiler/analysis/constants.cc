#include "compiler/analysis/constants.h"

#include <cmath>

#include "compiler/ops/ops.h"
#include "support/short_float.h"

namespace lmc {
namespace {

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
  if (dtype == DType::kBool) return number != 0;
  // An integer has no -0, and adding 0 takes that sign away.
  if (!is_float(dtype))
    return if_below(std::trunc(number) + 0.0, dtype == DType::kI32 ? 0x1p31 : 0x1p53);
  // As in a kernel, a short float is rounded from an f32.
  if (dtype != DType::kF64) number = static_cast<float>(number);
  if (is_short_float(dtype)) {
    const ShortFloatFormat format(element_type(dtype).fraction_bits);
    number = format.decode(format.encode(number));
  }
  return if_below(number, INFINITY);
}

}  // namespace lmc
