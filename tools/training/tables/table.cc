#include "tools/training/tables/table.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "runtime/text/text_file.h"
#include "support/error.h"
#include "tools/common/console.h"
#include "tools/training/tables/csv.h"
#include "tools/training/tables/number_text.h"
#include "tools/training/tables/series_column.h"
#include "tools/training/tables/totals.h"

namespace lmc {
namespace {

using Columns = std::vector<size_t>;

constexpr size_t kMostRowsAboveHeader = 100;

bool contains(const Columns& columns, size_t column) {
  return std::ranges::count(columns, column) > 0;
}
bool is_empty(const CsvRow& row) { return row.cells.empty(); }

/// The widest of the first rows, and one that has the name if there is any: a title may have it
/// too.
size_t find_header(std::span<const CsvRow> rows, std::string_view name) {
  const auto first_rows = rows.first(std::min(rows.size(), kMostRowsAboveHeader));
  const auto header = std::ranges::max_element(first_rows, {}, [name](const CsvRow& row) {
    return std::pair(!columns_named(row, name).empty(), row.cells.size());
  });
  return header - first_rows.begin();
}

Sheet split_sheet(std::string_view text, char separator, const std::string& origin,
                  std::string_view target) {
  Sheet sheet{.origin = origin, .separator = separator, .rows = split_csv(text, separator, origin)};
  if (std::ranges::all_of(sheet.rows, is_empty)) throw Error("{} is empty", origin);
  const auto header = sheet.rows.begin() + static_cast<ptrdiff_t>(find_header(sheet.rows, target));
  sheet.header = std::move(*header);
  sheet.rows.erase(sheet.rows.begin(), header + 1);
  // In a file of one column, a comma can only be part of a number.
  if (separator == ',' && sheet.header.cells.size() == 1)
    return split_sheet(text, ';', origin, target);
  return sheet;
}

/// A spreadsheet saves the empty cell of a single column as a blank line.
void restore_blank_lines(std::vector<CsvRow>& rows) {
  const auto are_adjacent = [](const CsvRow& a, const CsvRow& b) {
    return a.number + 1 == b.number;
  };
  if (std::ranges::adjacent_find(rows, are_adjacent) == rows.end()) return;  // double spacing
  std::vector<CsvRow> all;
  for (CsvRow& row : rows) {
    while (!all.empty() && !are_adjacent(all.back(), row)) all.push_back({all.back().number + 1});
    all.push_back(std::move(row));
  }
  rows = std::move(all);
}

void note_gaps(const Table& table, std::string_view origin) {
  constexpr size_t kNamed = 3;
  std::vector<std::string> gaps;
  for (const Series& series : table.series) {
    for (const std::string& gap : series.gaps) {
      gaps.push_back(series.name.empty() ? gap : strf("'{}' {}", series.name, gap));
    }
  }
  if (gaps.empty()) return;
  print_note(strf("{}: no window spans its {} in time: {}{}", origin,
                  counted(std::ssize(gaps), "gap"),
                  join(std::span(gaps).first(std::min(gaps.size(), kNamed)), "; "),
                  gaps.size() > kNamed ? "; ..." : ""));
}

class TableReader {
 public:
  TableReader(Sheet sheet, const TableRequest& request)
      : sheet_(std::move(sheet)), request_(request) {
    if (request.names[0].empty()) {
      throw Error("choose a column of {} to forecast, with --set target=NAME: {}", sheet_.origin,
                  sheet_.describe_header());
    }
    for (const std::string& name : request.names) {
      if (const size_t column = sheet_.column(name); !contains(columns_, column))
        columns_.push_back(column);
    }
    target_ = columns_[0];
    if (request.series != "auto" && request.series != "none")
      series_ = sheet_.columns(request.series);
    time_ = find_time_columns(sheet_, request.time, columns_, series_);
    if (request.with_other_numbers) add_other_numbers();
    mark_ = decimal_mark(columns_);
    keep_rows_of_data();
    if (sheet_.rows.empty()) throw Error("{} has no rows below its header", sheet_.origin);
  }

  Table read() const {
    for (const CsvRow& row : sheet_.rows) sheet_.require_width(row);
    const TimeReading times = time_.empty() ? TimeReading{.has_offsets = true}
                                            : read_time_columns(sheet_, time_, request_.dates);
    Table table{.date_order = times.order};
    for (const size_t column : columns_) table.names.push_back(sheet_.header.cells[column]);
    for (auto& [name, rows] : observe(times.seconds)) {
      sort_by_time(rows, !times.has_offsets);
      require_distinct_times(rows);
      const Series& series =
          table.series.emplace_back(make_series(name, rows, request_.max_gap, !times.has_offsets));
      table.times.insert(table.times.end(), series.times.begin(), series.times.end());
    }
    require_no_other_series();
    std::ranges::sort(table.times);
    table.times.erase(std::ranges::unique(table.times).begin(), table.times.end());
    if (time_.empty() && request_.time == "auto") {
      print_note(
          strf("{} has no time column, so its first row counts as the oldest", sheet_.origin));
    }
    note_gaps(table, sheet_.origin);
    note_missing_values();
    return table;
  }

 private:
  /// With no time column, only its place tells a row's time, so an empty one is missing values.
  void keep_rows_of_data() {
    std::vector<CsvRow>& rows = sheet_.rows;
    const bool is_one_column = sheet_.header.cells.size() == 1;
    if (!time_.empty() || !series_.empty() || request_.skips_empty_rows) {
      std::erase_if(rows, is_empty);
    } else if (is_one_column) {
      restore_blank_lines(rows);
    }
    // Files that were joined each bring their header.
    std::erase_if(rows, [this](const CsvRow& row) { return row.cells == sheet_.header.cells; });
    const size_t with_totals = rows.size();
    leave_out_totals(sheet_, time_, target_, mark_);
    if (is_one_column && rows.size() == with_totals) return;
    while (!rows.empty() && is_empty(rows.back())) rows.pop_back();
  }

  void add_other_numbers() {
    // In order of name, so that it does not matter how the file has them.
    std::vector<std::string> names = sheet_.header.cells;
    std::ranges::sort(names);
    for (const std::string& name : names) {
      const size_t column =
          std::ranges::find(sheet_.header.cells, name) - sheet_.header.cells.begin();
      const bool is_unnamed = name.empty() || name.starts_with("Unnamed: ");  // as pandas has it
      if (is_unnamed || contains(columns_, column)) continue;
      if (contains(time_, column) || contains(series_, column)) continue;
      if (holds_numbers(column)) {
        columns_.push_back(sheet_.column(name));
      } else {
        print_note(
            strf("{}: leaving out the column '{}', which is not numbers", sheet_.origin, name));
      }
    }
  }

  // Even a minority counts, so that numbers in a form that is not read bring an error.
  bool holds_numbers(size_t column) const {
    constexpr int64_t kMostWordsForANumber = 9;
    int64_t numbers = 0;
    int64_t words = 0;
    for (const CsvRow& row : sheet_.rows) {
      const std::string_view cell = row.cell(column);
      if (is_missing_value(cell)) continue;
      ++(parse_number(cell) ? numbers : words);
    }
    return numbers > 0 && words <= kMostWordsForANumber * numbers;
  }

  char decimal_mark(std::span<const size_t> columns) const {
    if (request_.decimal != "auto") return request_.decimal == "comma" ? ',' : '.';
    int64_t majority_for_points = 0;
    std::optional<std::string> doubt;
    for (const CsvRow& row : sheet_.rows) {
      for (const size_t column : columns) {
        const std::string_view cell = row.cell(column);
        const std::optional<double> by_point = parse_number(cell, '.');
        const std::optional<double> by_comma = parse_number(cell, ',');
        majority_for_points += (by_point ? 1 : 0) - (by_comma ? 1 : 0);
        // Where commas separate cells, or would, a point is a decimal mark.
        const bool is_plain = cell.find(',') == std::string_view::npos &&
                              (sheet_.separator != ';' || sheet_.header.cells.size() == 1);
        if (!doubt && by_point && by_comma && by_point != by_comma && !is_plain) {
          doubt = strf("{}: '{}' may be {} or {}", sheet_.place(row, column), cell, *by_point,
                       *by_comma);
        }
      }
    }
    if (majority_for_points != 0 || !doubt) return majority_for_points >= 0 ? '.' : ',';
    throw Error("{}\n  to fix: name the decimal mark, with --set decimal=point or decimal=comma",
                *doubt);
  }

  /// NaN if it is missing.
  double number_at(const CsvRow& row, size_t column) const {
    const std::string_view cell = row.cell(column);
    if (const std::optional<double> number = parse_number(cell, mark_)) return *number;
    if (is_missing_value(cell)) return std::numeric_limits<double>::quiet_NaN();
    if (parse_number(cell)) {
      throw Error("{}: '{}' does not have the decimal {} that the file is read with",
                  sheet_.place(row, column), cell, mark_ == '.' ? "point" : "comma");
    }
    throw Error("{}: '{}' is not a number\n  to fix: write it as a plain one{}",
                sheet_.place(row, column), cell,
                column == target_ ? "" : ", or leave the column out of --set features=");
  }

  /// Each series' rows, in the file's order. With no `times`, the series all end together.
  std::map<std::string, std::vector<Observation>> observe(std::span<const double> times) const {
    std::map<std::string, std::vector<Observation>> all;
    for (size_t i = 0; i < sheet_.rows.size(); ++i) {
      const CsvRow& row = sheet_.rows[i];
      const std::string name = Sheet::joined(row, series_);
      if (name.empty() && !series_.empty()) {
        throw Error("{}: the series is missing\n  to fix: name it in every row",
                    sheet_.place(row, series_[0]));
      }
      Observation& observation = all[name].emplace_back(Observation{.row = row.number});
      for (const size_t column : columns_) observation.values.push_back(number_at(row, column));
      if (times.empty()) continue;
      observation.time = times[i];
      observation.when = time_of(sheet_, row, time_);
    }
    for (auto& [name, rows] : all) {
      for (size_t i = 0; i < rows.size() && times.empty(); ++i) {
        rows[i].time = -static_cast<double>(rows.size() - i);
      }
    }
    return all;
  }

  /// The setting that adds these columns to those of the series.
  std::string series_setting(const Columns& more) const {
    std::vector<std::string_view> names;
    for (const size_t column : series_) names.push_back(sheet_.header.cell(column));
    for (const size_t column : more) names.push_back(sheet_.header.cell(column));
    const std::string list = join(names, ",");
    return strf(list.find(' ') == std::string::npos ? "--set series={}" : "--set 'series={}'",
                list);
  }

  void require_distinct_times(const std::vector<Observation>& rows) const {
    const auto first = std::ranges::adjacent_find(rows, {}, &Observation::time);
    if (first == rows.end()) return;
    Columns key = time_;
    key.insert(key.end(), series_.begin(), series_.end());
    Columns others;
    for (size_t column = 0; column < sheet_.header.cells.size(); ++column) {
      if (column == target_ || contains(key, column)) continue;
      if (!may_name_time(sheet_.header.cell(column))) others.push_back(column);
    }
    Columns more = tell_apart(sheet_, key, others);
    if (more.empty() && series_.empty()) more = named_like_series(sheet_);
    throw Error(
        "{}: rows {} and {} have the same time, {}\n"
        "  to fix: {},\n"
        "          or say where the time is, as in --set time=date,hour or time=none",
        sheet_.origin, std::min(first[0].row, first[1].row), std::max(first[0].row, first[1].row),
        first->when,
        more.empty()
            ? "keep one row for each time, or tell several series apart with --set series=COLUMN"
            : "the file seems to hold several series: tell them apart with " +
                  series_setting(more));
  }

  /// Series need not share their times.
  void require_no_other_series() const {
    if (request_.series != "auto") return;
    Columns named = named_like_series(sheet_);
    if (named.empty() && time_.empty() && request_.time == "auto") named = named_in_blocks(sheet_);
    std::erase_if(named, [this](size_t column) {
      return column == target_ || may_name_time(sheet_.header.cell(column));
    });
    if (named.empty()) return;
    throw Error(
        "{}: the column '{}' seems to name several series\n"
        "  to fix: tell them apart with {}, or read one series with --set series=none",
        sheet_.origin, sheet_.header.cell(named[0]), series_setting({named[0]}));
  }

  void note_missing_values() const {
    int64_t total = 0;
    std::vector<std::string> counts;
    for (const size_t column : columns_) {
      const int64_t count = std::ranges::count_if(
          sheet_.rows, [column](const CsvRow& row) { return is_missing_value(row.cell(column)); });
      const std::string_view name = sheet_.header.cell(column);
      if (count == std::ssize(sheet_.rows)) {
        throw Error("{}: every value of the column '{}' is missing", sheet_.origin, name);
      }
      if (count > 0) counts.push_back(strf("{} in '{}'", count, name));
      total += count;
    }
    if (total == 0) return;
    print_note(strf("{}: {} ({}): filled from the past as inputs, and left out as targets",
                    sheet_.origin, counted(total, "missing value"), join(counts, ", ")));
  }

  Sheet sheet_;
  const TableRequest& request_;
  size_t target_ = 0;
  Columns series_;
  Columns time_;
  Columns columns_;  // of numbers, the target first
  char mark_ = '.';
};

}  // namespace

Table read_table(const std::filesystem::path& path, const TableRequest& request) {
  const std::string text = read_text(path);
  Sheet sheet = split_sheet(text, find_separator(text), path.string(), request.names.at(0));
  return TableReader(std::move(sheet), request).read();
}

}  // namespace lmc
