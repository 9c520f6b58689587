#include "schema/sizes.h"

#include <utility>

#include "support/error.h"

namespace lmc {
namespace {

int64_t apply(plan::Operation operation, int64_t a, int64_t b) {
  int64_t result = 0;
  if (operation == plan::Operation::Add && !__builtin_add_overflow(a, b, &result)) return result;
  if (operation == plan::Operation::Multiply && !__builtin_mul_overflow(a, b, &result))
    return result;
  if (operation == plan::Operation::DivideUp && a >= 0 && b > 0)
    return a / b + (a % b != 0 ? 1 : 0);
  throw Error("operation {} of a formula has no value for {} and {}", static_cast<int>(operation),
              a, b);
}

}  // namespace

Sizes::Sizes(std::vector<int64_t> dimensions, std::span<const plan::Formula> formulas)
    : values_(std::move(dimensions)) {
  for (const plan::Formula& formula : formulas)
    values_.push_back(apply(formula.operation(), (*this)(formula.a()), (*this)(formula.b())));
}

int64_t Sizes::operator()(int64_t size) const {
  return size < kFirst + std::ssize(values_) ? values_[size - kFirst] : size;
}

std::vector<int64_t> Sizes::operator()(std::vector<int64_t> sizes) const {
  for (int64_t& size : sizes) size = (*this)(size);
  return sizes;
}

}  // namespace lmc
