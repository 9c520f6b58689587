#include "runtime/core/dtype.h"

#include <array>
#include <cstring>
#include <limits>
#include <type_traits>

#include "support/error.h"
#include "support/short_float.h"

namespace lmc::runtime {
namespace {

struct Description {
  std::string_view name;
  int64_t size;
  bool is_float;
};

constexpr std::array<Description, 7> kDescriptions{{{"bool", 1, false},
                                                    {"i32", 4, false},
                                                    {"i64", 8, false},
                                                    {"bf16", 2, true},
                                                    {"f32", 4, true},
                                                    {"f64", 8, true},
                                                    {"f16", 2, true}}};

/// A 16-bit binary float with `kFraction` bits after the point.
template <int kFraction>
struct ShortFloat {
  static constexpr ShortFloatFormat kFormat{kFraction};
  uint16_t bits;

  static ShortFloat nearest(double value) { return {kFormat.encode(value)}; }
  double value() const { return kFormat.decode(bits); }
};

/// Any byte but 0 is true, which a C++ bool would not survive.
struct Flag {
  uint8_t byte;

  static Flag nearest(double value) { return {value != 0}; }
  double value() const { return byte != 0; }
};

template <class To, class From>
To cast(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_class_v<From>) {
    return cast<To>(value.value());
  } else if constexpr (std::is_class_v<To>) {
    return To::nearest(static_cast<double>(value));
  } else {
    if constexpr (std::is_integral_v<To>) {
      constexpr long double kLeast = std::numeric_limits<To>::min();
      if (!(value >= kLeast && value < -kLeast)) {
        throw Error("{} does not fit in i{}", value, 8 * sizeof(To));
      }
    }
    return static_cast<To>(value);
  }
}

template <class Visitor>
void with_element(lmc_dtype dtype, const Visitor& visit) {
  switch (dtype) {
    case LMC_BOOL:
      return visit(Flag{});
    case LMC_I32:
      return visit(int32_t{});
    case LMC_I64:
      return visit(int64_t{});
    case LMC_BF16:
      return visit(ShortFloat<7>{});
    case LMC_F32:
      return visit(float{});
    case LMC_F64:
      return visit(double{});
    case LMC_F16:
      return visit(ShortFloat<10>{});
  }
}

}  // namespace

bool is_known(lmc_dtype dtype) { return static_cast<size_t>(dtype) < kDescriptions.size(); }
bool is_float(lmc_dtype dtype) { return kDescriptions.at(dtype).is_float; }
bool is_short_float(lmc_dtype dtype) { return is_float(dtype) && size_of(dtype) < 4; }
int64_t size_of(lmc_dtype dtype) { return kDescriptions.at(dtype).size; }
std::string_view name_of(lmc_dtype dtype) { return kDescriptions.at(dtype).name; }

std::string type_text(lmc_dtype dtype, std::span<const int64_t> shape) {
  return strf("{}[{}]", name_of(dtype), join(shape, ","));
}

void convert(const void* source, lmc_dtype from, int64_t source_stride, void* target, lmc_dtype to,
             int64_t count) {
  if (from == to && source_stride == size_of(from) && count > 0) {
    std::memcpy(target, source, count * source_stride);
    return;
  }
  with_element(from, [&]<class From>(From value) {
    with_element(to, [&]<class To>(To result) {
      for (int64_t i = 0; i < count; ++i) {
        std::memcpy(&value, static_cast<const char*>(source) + i * source_stride, sizeof value);
        result = cast<To>(value);
        std::memcpy(static_cast<char*>(target) + i * sizeof result, &result, sizeof result);
      }
    });
  });
}

}  // namespace lmc::runtime
