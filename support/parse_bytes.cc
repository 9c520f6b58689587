#include "support/parse_bytes.h"

#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>
#include <string_view>

#include "support/error.h"

namespace lmc {
namespace {

std::optional<double> unit_bytes(std::string unit) {
  std::erase(unit, ' ');
  for (char& c : unit) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (unit.empty() || unit == "b") return 1;
  const size_t power = std::string_view("kmgt").find(unit[0]) + 1;
  const std::string rest = unit.substr(1);
  if (power == 0 || (!rest.empty() && rest != "b" && rest != "ib")) return std::nullopt;
  return std::pow(rest == "b" ? 1000 : 1024, power);
}

}  // namespace

int64_t parse_bytes(const std::string& text) {
  const char* end = text.data() + text.size();
  double number = 0;
  const char* unit = std::from_chars(text.data(), end, number).ptr;
  const double bytes = number * unit_bytes({unit, end}).value_or(0);
  if (!(bytes >= 1 && bytes < 1e18)) {
    throw Error("expected a size such as 4GiB, 1.5GB or 500MB, not '{}'", text);
  }
  return static_cast<int64_t>(bytes);
}

}  // namespace lmc
