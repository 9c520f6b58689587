#include "tools/training/tables/csv.h"

#include <algorithm>
#include <map>
#include <optional>
#include <sstream>
#include <utility>

#include "support/error.h"
#include "tools/training/tables/words.h"

namespace lmc {
namespace {

/// Where the quote at the front of `text` is closed. Two in a row stand for one.
size_t closing_quote(std::string_view text) {
  size_t close = text.find('"', 1);
  while (close != std::string_view::npos && text.substr(close + 1).starts_with('"')) {
    close = text.find('"', close + 2);
  }
  return close;
}

size_t end_of_cell(std::string_view text, char separator, size_t from) {
  return std::min(text.find_first_of(std::string{separator, '\n'}, from), text.size());
}

/// Takes a cell from the front of `text`, unless it has a quote that is never closed.
std::optional<std::string> take_cell(std::string_view& text, char separator) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  const size_t close = text.starts_with('"') ? closing_quote(text) : 0;
  if (close == std::string_view::npos && separator != '\t') return std::nullopt;
  if (close != 0 && close != std::string_view::npos) {
    const std::string_view inside = text.substr(1, close - 1);
    const size_t end = end_of_cell(text, separator, close);
    // Two stray quotes must not swallow the rows between them.
    const bool spans_rows =
        separator == '\t' && inside.find('\t', inside.find('\n')) != std::string_view::npos;
    if (trimmed(text.substr(close, end - close)) == "\"" && !spans_rows) {
      text.remove_prefix(end);
      return replace_all(std::string(trimmed(inside)), "\"\"", "\"");
    }
  }
  const std::string_view cell = text.substr(0, end_of_cell(text, separator, 0));
  text.remove_prefix(cell.size());
  return std::string(trimmed(cell));
}

/// Takes a row from the front of `text`. It has no cells if a quote is never closed.
std::vector<std::string> take_row(std::string_view& text, char separator) {
  std::vector<std::string> cells;
  while (std::optional<std::string> cell = take_cell(text, separator)) {
    cells.push_back(*std::move(cell));
    const bool is_last = !text.starts_with(separator);
    if (!text.empty()) text.remove_prefix(1);
    if (is_last) return cells;
  }
  return {};
}

CsvRow without_empty_end(CsvRow row) {
  while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
  return row;
}

int64_t rows_of_one_width(std::string_view text, char separator) {
  constexpr int kSampledRows = 200;
  std::map<size_t, int64_t> rows_by_width;
  int64_t most = 0;
  int64_t filled = 0;
  for (int row = 0; row < kSampledRows && !text.empty(); ++row) {
    const std::vector<std::string> cells = take_row(text, separator);
    if (cells.empty()) break;
    if (cells.size() > 1) most = std::max(most, ++rows_by_width[cells.size()]);
    if (cells.size() > 1 || !cells[0].empty()) ++filled;
  }
  // Rows of several widths are still rows, but a few separators in a title are not.
  int64_t wide = 0;
  for (const auto& [width, rows] : rows_by_width) wide += rows;
  return 2 * wide > filled ? most : 0;
}

}  // namespace

size_t Sheet::column(std::string_view name) const {
  const std::vector<size_t> found = columns_named(header, name);
  if (found.size() == 1) return found[0];
  if (found.size() > 1) throw Error("{} has {} columns named '{}'", origin, found.size(), name);
  throw Error("{} has no column '{}': {}", origin, name, describe_header());
}

std::vector<size_t> Sheet::columns(std::string_view names) const {
  if (!columns_named(header, names).empty()) return {column(names)};
  std::vector<size_t> found;
  for (const std::string& name : split_names(names)) found.push_back(column(name));
  return found;
}

std::string Sheet::joined(const CsvRow& row, const std::vector<size_t>& columns) {
  std::string text;
  for (const size_t column : columns) {
    if (!text.empty() && !row.cell(column).empty()) text += ' ';
    text += row.cell(column);
  }
  return text;
}

std::string Sheet::describe_header() const {
  return strf("row {} has '{}'", header.number, join(header.cells, "', '"));
}

std::string Sheet::place(const CsvRow& row, size_t column) const {
  return strf("{}: row {}, column '{}'", origin, row.number, header.cell(column));
}

void Sheet::require_width(const CsvRow& row) const {
  if (row.cells.size() <= header.cells.size()) return;
  throw Error("{}: row {} has {} cells, but the header in row {} has {}{}", origin, row.number,
              row.cells.size(), header.number, header.cells.size(),
              separator == ',' ? "\n  to fix: put cells with a comma, such as decimal commas, in "
                                 "quotes, or separate cells by semicolons"
                               : "");
}

char find_separator(std::string_view text) {
  if (text.starts_with("sep=") && text.find('\n') == 5) return text[4];
  // A comma may be a decimal mark, so it loses a tie.
  return std::ranges::max({';', '\t', '|', ','}, {},
                          [text](char separator) { return rows_of_one_width(text, separator); });
}

std::vector<CsvRow> split_csv(std::string_view text, char separator, std::string_view origin,
                              int64_t first_number) {
  std::vector<CsvRow> rows;
  for (int64_t number = first_number; !text.empty(); ++number) {
    const bool is_blank = text.find_first_not_of(' ') == text.find('\n');
    std::vector<std::string> cells = take_row(text, separator);
    if (cells.empty()) throw Error("{}: row {} has a quote that is never closed", origin, number);
    if (!is_blank) rows.push_back(without_empty_end({number, std::move(cells)}));
  }
  return rows;
}

CsvRow split_line(std::string_view line, char separator) {
  return without_empty_end({.cells = take_row(line, separator)});
}

std::vector<size_t> columns_named(const CsvRow& header, std::string_view name) {
  std::vector<size_t> exact;
  std::vector<size_t> near;
  for (size_t i = 0; i < header.cells.size() && !name.empty(); ++i) {
    const std::string& cell = header.cells[i];
    if (equal_but_for_case(cell, name)) (cell == name ? exact : near).push_back(i);
  }
  return exact.empty() ? near : exact;
}

std::vector<std::string> split_names(std::string_view names) {
  std::vector<std::string> list;
  std::istringstream stream{std::string(names)};
  for (std::string name; std::getline(stream, name, ',');) {
    if (!trimmed(name).empty()) list.emplace_back(trimmed(name));
  }
  return list;
}

std::string_view trimmed(std::string_view text) {
  for (size_t before = 0; std::exchange(before, text.size()) != text.size();) {
    for (const std::string_view space : {" ", "\t", "\u00a0"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

}  // namespace lmc
