#include "compiler/onnx/import/operators/remainders.h"

#include "compiler/ops/ops.h"

namespace lmc::onnx {
namespace {

/// Veltkamp's split. Each part has half of the digits, so the product of two is exact.
std::pair<Value, Value> halves(Value x) {
  const Value spread = x * (x.dtype() == DType::kF64 ? 0x1p27 + 1 : 0x1p12 + 1);
  const Value high = spread - (spread - x);
  return {high, x - high};
}

/// x - a * b without the product's rounding, which Dekker's method finds.
Value less_product(Value x, Value a, Value b) {
  const auto [a_high, a_low] = halves(a);
  const auto [b_high, b_low] = halves(b);
  const Value product = a * b;
  Value error = a_high * b_high - product;
  error = error + a_high * b_low;
  error = error + a_low * b_high;
  error = error + a_low * b_low;
  const Value rounded = x - product;
  return rounded - select(equal(error, error), error, 0);  // a split may overflow
}

Value float_remainder(Value a, Value b) {
  const Value size = abs(a);
  const Value unit = abs(b);
  Value rest = size;
  for (int pass = 0; pass < 2; ++pass) rest = less_product(rest, round(rest / unit), unit);
  rest = select(rest < 0, rest + unit, rest);
  rest = select(a < 0, -rest, rest);
  return select(size < unit, a, rest);
}

}  // namespace

Value truncated_remainder(Value a, Value b) {
  if (!a.type().is_float()) return a - quotient(a, b) * b;
  return cast(float_remainder(widened(a), widened(b)), a.dtype());
}

Value floored_remainder(Value a, Value b) {
  const Value rest = truncated_remainder(a, b);
  const Value opposes = select(b<0, rest> 0, rest < 0);
  return select(opposes, rest + b, rest);
}

Value wrap_around(Value x, const SmallIntegers& type) {
  return floored_remainder(x - type.lowest, constant(type.count, {x.dtype(), {}})) + type.lowest;
}

}  // namespace lmc::onnx
