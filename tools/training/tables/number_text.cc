#include "tools/training/tables/number_text.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <initializer_list>
#include <string>

#include "tools/training/tables/words.h"

namespace lmc {
namespace {

constexpr size_t kGroup = 3;

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

bool take_any(std::string_view& text, std::initializer_list<std::string_view> choices) {
  const auto* found = std::ranges::find_if(
      choices, [&text](std::string_view choice) { return text.starts_with(choice); });
  if (found != choices.end()) text.remove_prefix(found->size());
  return found != choices.end();
}

}  // namespace

std::optional<double> parse_number(std::string_view text, char decimal_mark) {
  std::string plain = take_any(text, {"-", "\u2212"}) ? "-" : "";
  if (plain.empty()) take_any(text, {"+"});
  const std::string_view first = take_digits(text);
  plain += first;
  const bool may_group = !first.empty() && first.size() <= kGroup && first[0] != '0';
  const std::string_view other_mark = decimal_mark == '.' ? "," : ".";
  while (may_group && take_any(text, {other_mark, " ", "\u00a0", "\u202f", "'"})) {
    const std::string_view group = take_digits(text);
    if (group.size() != kGroup) return std::nullopt;
    plain += group;
  }
  if (text.starts_with(decimal_mark)) {
    text.remove_prefix(1);
    plain += '.';
    plain += take_digits(text);
  }
  if (!text.empty() && text[0] != 'e' && text[0] != 'E') return std::nullopt;
  plain += text;

  double number = 0;
  const char* end = plain.data() + plain.size();
  const auto parsed = std::from_chars(plain.data(), end, number);
  if (parsed.ec != std::errc() || parsed.ptr != end || !std::isfinite(number)) return std::nullopt;
  return number;
}

std::optional<double> parse_number(std::string_view text) {
  const std::optional<double> by_point = parse_number(text, '.');
  return by_point ? by_point : parse_number(text, ',');
}

bool is_missing_value(std::string_view text) {
  return text.empty() || text.starts_with('#') ||
         is_among(text, "na n/a n.a. <na> nan nat null none missing - -- \u2013 \u2014 ? . .. \\N");
}

}  // namespace lmc
