#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lmc {

struct CsvRow {
  /// Empty past the last one.
  std::string_view cell(size_t column) const {
    return column < cells.size() ? std::string_view(cells[column]) : "";
  }

  int64_t number = 0;              ///< as a spreadsheet counts it, from 1
  std::vector<std::string> cells;  ///< trimmed, and without the empty ones at the end
};

/// A header and the rows below it.
struct Sheet {
  /// Throws Error, with the names that there are, unless exactly one column has this one.
  size_t column(std::string_view name) const;
  /// The same for names with commas between.
  std::vector<size_t> columns(std::string_view names) const;
  /// The row's cells in these columns, with spaces between.
  static std::string joined(const CsvRow& row, const std::vector<size_t>& columns);

  /// "row 1 has 'date', 'load'"
  std::string describe_header() const;
  /// "load.csv: row 7, column 'wind'"
  std::string place(const CsvRow& row, size_t column) const;
  /// Throws Error if the row has more cells than the header.
  void require_width(const CsvRow& row) const;

  std::string origin;
  char separator = ',';
  CsvRow header;
  std::vector<CsvRow> rows;
};

/// A tab, semicolon, bar or comma: whichever gives the most rows of one width.
char find_separator(std::string_view text);

/// A row for each line of decoded text that is not blank. A quote that does not enclose a whole
/// cell is part of it. Throws Error for one that is never closed, but not between tabs, where most
/// programs do not quote.
std::vector<CsvRow> split_csv(std::string_view text, char separator, std::string_view origin,
                              int64_t first_number = 1);
/// One line by itself. It has no cells if a quote is never closed.
CsvRow split_line(std::string_view line, char separator);

/// Those of exactly this name, or else those that differ from it in case.
std::vector<size_t> columns_named(const CsvRow& header, std::string_view name);

/// "a, b" gives "a" and "b".
std::vector<std::string> split_names(std::string_view names);

/// Without the spaces, tabs and no-break spaces at its ends.
std::string_view trimmed(std::string_view text);

}  // namespace lmc
