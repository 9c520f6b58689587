#pragma once

#include <optional>
#include <string_view>

namespace lmc {

/// A finite number as a spreadsheet shows it, with '.' or ',' as its decimal mark. Thousands may be
/// set apart by the other one, by spaces or by apostrophes.
std::optional<double> parse_number(std::string_view text, char decimal_mark);
/// With either mark, the point first.
std::optional<double> parse_number(std::string_view text);

/// Whether a cell is empty, or says that there is no value: "NaN", "n/a", "#DIV/0!".
bool is_missing_value(std::string_view text);

}  // namespace lmc
