#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <optional>

namespace lmc {

/// A number as it was written. A double alone would round a large integer.
class Number {
 public:
  Number(double number = 0) : nearest_(number) {}  // NOLINT(google-explicit-constructor)
  template <std::integral Integer>
  Number(Integer number)  // NOLINT(google-explicit-constructor)
      : nearest_(static_cast<double>(number)) {
    const long double exact = number;
    if (exact != nearest_ && exact < 0x1p63L) wide_ = static_cast<int64_t>(number);
  }

  double nearest() const { return nearest_; }
  /// The number, if it is an i64 that no double holds.
  std::optional<int64_t> wide() const { return wide_; }

 private:
  double nearest_;
  std::optional<int64_t> wide_;
};

/// Unlike ==, this tells -0.0 from 0.0.
inline bool same_bits(double a, double b) {
  return std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b);
}

}  // namespace lmc
