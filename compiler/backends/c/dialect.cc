#include "compiler/backends/c/dialect.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/backends/device_functions.h"
#include "compiler/ir/names.h"
#include "compiler/kernel/literal.h"
#include "support/format.h"
#include "support/short_float.h"

namespace lmc::c {
namespace {

// The shortest digits that give the same number.
template <class Float>
std::string float_literal(Float number, std::string_view suffix) {
  if (std::isnan(number)) return "LMC_NAN";
  if (std::isinf(number)) return number < 0 ? "-LMC_INFINITY" : "LMC_INFINITY";
  const std::string digits = strf("{}", number);
  return strf("{}{}{}", digits, digits.find_first_of(".e") == std::string::npos ? ".0" : "",
              suffix);
}

std::string_view take(std::string_view& text, size_t count) {
  const std::string_view taken = text.substr(0, count);
  text.remove_prefix(taken.size());
  return taken;
}

/// From the text after `bit_cast`. That of a number is how C++ spells an infinity or a NaN.
std::string take_bit_cast(std::string_view& rest) {
  const std::string_view type = take(rest, rest.find('>')).substr(1);
  rest.remove_prefix(1);
  if (!rest.starts_with("(0x")) return strf("as_{}", type);
  const uint64_t bits = std::stoull(std::string(take(rest, rest.find(')') + 1).substr(1)), {}, 16);
  return type == "float" ? float_literal(std::bit_cast<float>(static_cast<uint32_t>(bits)), "f")
                         : float_literal(std::bit_cast<double>(bits), "");
}

std::string translate_word(std::string_view word, std::string_view& rest) {
  if (word == "constexpr") return "const";
  if (word == "bit_cast") return take_bit_cast(rest);
  if (word.starts_with("__builtin_")) return std::string(word.substr(2));
  const bool is_type = std::ranges::count(element_types(), word, &ElementType::in_kernels) > 0;
  return is_type && rest.starts_with('(') ? strf("({})", word) : std::string(word);
}

}  // namespace

std::string_view stored_type(DType dtype) {
  if (is_short_float(dtype)) return "uint16_t";
  if (is_float(dtype)) return element_type(dtype).in_kernels;
  return dtype == DType::kBool ? "uint8_t" : dtype == DType::kI32 ? "int32_t" : "int64_t";
}

std::string stored_literal(Number number, DType dtype) {
  if (is_short_float(dtype))
    return strf("{}", ShortFloatFormat(element_type(dtype).fraction_bits).encode(number.nearest()));
  if (dtype == DType::kF32) return float_literal(static_cast<float>(number.nearest()), "f");
  return dtype == DType::kF64 ? float_literal(number.nearest(), "") : literal(number, dtype);
}

std::string translate(std::string_view cpp) {
  std::string text;
  while (!cpp.empty()) {
    text += take(cpp, std::ranges::find_if(cpp, is_word_character) - cpp.begin());
    const auto word = take(cpp, std::ranges::find_if_not(cpp, is_word_character) - cpp.begin());
    text += translate_word(word, cpp);
  }
  return text;
}

std::optional<std::string_view> table_in(std::string_view pattern) {
  if (!pattern.starts_with("[]")) return std::nullopt;
  pattern.remove_prefix(pattern.find("= {") + 2);
  return pattern.substr(0, pattern.find(';'));
}

std::string op_functions() { return translate(f32_cpu_functions()); }

}  // namespace lmc::c
