// The binary floats of 16 bits, which differ only in how many of those are the fraction.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace lmc {

class ShortFloatFormat {
 public:
  explicit constexpr ShortFloatFormat(int fraction_bits)
      : fraction_(fraction_bits),
        infinity_(0x7fff >> fraction_bits << fraction_bits),
        least_exponent_(2 - (1 << (14 - fraction_bits))) {}

  /// Rounds to nearest even.
  uint16_t encode(double value) const {
    return static_cast<uint16_t>((std::signbit(value) ? 0x8000 : 0) | code_of(std::abs(value)));
  }

  double decode(uint16_t bits) const {
    return (bits & 0x8000 ? -1 : 1) * magnitude_of(bits & 0x7fff);
  }

 private:
  // The leading 1 of a normal number's significand carries into the exponent field, which makes
  // one formula right for subnormals and for rounding up to the next power of two.
  int code_of(double magnitude) const {
    if (std::isnan(magnitude)) return infinity_ | 1 << (fraction_ - 1);
    if (std::isinf(magnitude)) return infinity_;
    const int exponent = std::max(std::ilogb(magnitude), least_exponent_);
    const auto significand = std::lrint(std::ldexp(magnitude, fraction_ - exponent));
    return std::min<int>(((exponent - least_exponent_) << fraction_) + significand, infinity_);
  }

  double magnitude_of(int code) const {
    if (code >= infinity_) return code == infinity_ ? HUGE_VAL : std::nan("");
    const int binade = std::max((code >> fraction_) - 1, 0);
    return std::ldexp(code - (binade << fraction_), binade + least_exponent_ - fraction_);
  }

  int fraction_;
  int infinity_;
  int least_exponent_;
};

}  // namespace lmc
