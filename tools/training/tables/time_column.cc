#include "tools/training/tables/time_column.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <optional>
#include <utility>

#include "support/error.h"
#include "tools/training/tables/number_text.h"
#include "tools/training/tables/series_column.h"
#include "tools/training/tables/time_numbers.h"
#include "tools/training/tables/words.h"

namespace lmc {
namespace {

using Columns = std::vector<size_t>;

constexpr std::string_view kTimeWords = "time date datetime timestamp ts ds unixtime datum zeit";
constexpr std::string_view kUnitWords = "unix epoch stamp utc local s sec seconds ms us ns key";
/// These also name measurements, such as a temperature or the day of the week.
constexpr std::string_view kDoubtfulWords =
    "t dt epoch unix created updated step timestep period year quarter month week day days hour "
    "hours "
    "minute minutes second seconds";
constexpr std::string_view kCountWords = "id idx index no num number elapsed";
constexpr const char* kCure =
    "  to fix: name the column of times with --set time=NAME, or take the rows as they come,\n"
    "          oldest first, with --set time=none";

/// "Date" and "unix_time", but not "travel time".
bool surely_names_time(std::string_view name) {
  return has_word_among(name, kTimeWords) &&
         has_only_words_among(name, strf("{} {}", kTimeWords, kUnitWords));
}

/// "day" and "time_idx", but not "days left".
bool names_nothing_but_time(std::string_view name) {
  return may_name_time(name) &&
         has_only_words_among(
             name, strf("{} {} {} {}", kTimeWords, kUnitWords, kDoubtfulWords, kCountWords));
}

/// A count within a longer unit that is a count too, such as the week of a year.
struct Subdivision {
  std::string_view whole;
  std::string_view part;
  double most_parts;
};
constexpr Subdivision kSubdivisions[] = {{"year yr", "quarter qtr", 4},
                                         {"year yr", "week wk", 54},
                                         {"year yr", "day doy dayofyear day_of_year", 366},
                                         {"day", "hour hr", 24}};

/// Judged by cells from all over the column, since totals and notes are not times.
bool mostly(const Sheet& sheet, size_t column, const std::function<bool(std::string_view)>& holds) {
  constexpr size_t kSampled = 15;
  int64_t majority = 0;
  for (size_t i = 0; i < sheet.rows.size(); i += (sheet.rows.size() / kSampled) | 1) {
    const std::string_view cell = sheet.rows[i].cell(column);
    if (!is_missing_value(cell)) majority += holds(cell) ? 2 : -1;
  }
  return majority > 0;
}

bool is_number(std::string_view cell) { return parse_number(cell).has_value(); }
bool is_date(std::string_view cell) {
  return !is_number(cell) && is_time(cell) && !is_time_of_day(cell);
}

/// By the decimal mark that reads more of them.
std::vector<double> numbers_in(const Sheet& sheet, size_t column) {
  std::vector<double> by_point;
  std::vector<double> by_comma;
  for (const CsvRow& row : sheet.rows) {
    if (const std::optional<double> x = parse_number(row.cell(column), '.')) by_point.push_back(*x);
    if (const std::optional<double> x = parse_number(row.cell(column), ',')) by_comma.push_back(*x);
  }
  return by_point.size() >= by_comma.size() ? by_point : by_comma;
}

/// Whatever its format, it has a year among other things, a month's name or a whole clock.
bool resembles_time(std::string_view cell) {
  if (!has_digit(cell) || is_number(cell) || is_time_of_day(cell)) return false;
  constexpr size_t kLongest = 45;
  constexpr std::array kPatterns{"*[!0-9]19[0-9][0-9][!0-9]*", "*[!0-9]20[0-9][0-9][!0-9]*",
                                 "*[0-9]:[0-5][0-9]:[0-5][0-9]*"};
  const auto fits = [padded = strf(" {} ", cell)](const char* pattern) {
    return fnmatch(pattern, padded.c_str(), 0) == 0;
  };
  return cell.size() <= kLongest &&
         (std::ranges::any_of(kPatterns, fits) ||
          has_only_words_among(cell, "jan feb mar apr may jun jul aug sep oct nov dec"));
}

/// From each row to the next, whether the time rises (1), stays (0) or falls (-1).
std::vector<int> moves_in(const Sheet& sheet, size_t column) {
  std::vector<std::string> cells;
  for (const CsvRow& row : sheet.rows) {
    if (has_digit(row.cell(column))) cells.emplace_back(row.cell(column));
  }
  std::vector<double> times = numbers_in(sheet, column);
  for (TimeReading& reading : read_times(cells)) {
    if (reading.seconds.size() > times.size()) times = std::move(reading.seconds);
  }
  std::vector<int> moves;
  for (size_t i = 1; i < times.size(); ++i)
    moves.push_back((times[i] > times[i - 1]) - (times[i] < times[i - 1]));
  return moves;
}

class TimeFinder {
 public:
  TimeFinder(const Sheet& sheet, const Columns& inputs, const Columns& series)
      : sheet_(sheet), inputs_(inputs), series_(series) {}

  Columns find() const {
    Columns dates = columns_of(is_date);
    if (!dates.empty()) dates = with_clock(choose(dates));
    if (!dates.empty() && varies(sheet_, dates)) return dates;  // else the date of the export
    if (const Columns parts = year_month_and_more(); parts.size() > 1) return parts;
    if (const Columns parts = whole_and_part(); !parts.empty()) return parts;
    const Columns numbers = where([this](size_t column) { return has_times_as_numbers(column); });
    if (!numbers.empty()) return with_clock(choose(numbers));
    if (!dates.empty()) return dates;
    const Columns others = where([this](size_t column) { return has_other_times(column); });
    return others.empty() ? others : Columns{choose(others)};
  }

 private:
  std::string_view name(size_t column) const { return sheet_.header.cell(column); }

  Columns where(const std::function<bool(size_t)>& holds) const {
    Columns found;
    for (size_t column = 0; column < sheet_.header.cells.size(); ++column) {
      const bool is_free = column != inputs_.at(0) && std::ranges::count(series_, column) == 0;
      if (is_free && holds(column)) found.push_back(column);
    }
    return found;
  }

  Columns columns_of(bool (*holds)(std::string_view)) const {
    return where([&](size_t column) { return mostly(sheet_, column, holds); });
  }

  Columns named(std::string_view words) const {
    return where([&](size_t column) { return is_among(name(column), words); });
  }

  size_t choose(Columns columns) const {
    for (const auto names_time : {surely_names_time, may_name_time}) {
      const auto is_other = [&](size_t column) { return !names_time(name(column)); };
      if (!std::ranges::all_of(columns, is_other)) std::erase_if(columns, is_other);
    }
    return columns.size() == 1 ? columns[0] : finest(columns);
  }

  /// The one that moves most often. Throws Error if another puts the rows in another order.
  size_t finest(const Columns& columns) const {
    const size_t best = std::ranges::min(columns, {}, [this](size_t column) {
      return std::ranges::count(moves_in(sheet_, column), 0);
    });
    const std::vector<int> moves = moves_in(sheet_, best);
    for (const size_t other : columns) {
      const auto agrees = [](int move, int coarser) { return move == coarser || coarser == 0; };
      if (std::ranges::equal(moves, moves_in(sheet_, other), agrees)) continue;
      throw Error("{}: either '{}' or '{}' may be the time of a row\n{}", sheet_.origin, name(best),
                  name(other), kCure);
    }
    return best;
  }

  /// Adds the time of day, if the date does not tell the rows apart and has none.
  Columns with_clock(size_t date) const {
    const auto is_bare_date = [](std::string_view cell) {
      return is_time(std::string(cell) + " 0:00");
    };
    if (!mostly(sheet_, date, is_bare_date) || is_unique(sheet_, and_series({date}))) return {date};
    const Columns clocks = columns_of(is_time_of_day);
    if (!clocks.empty()) return {date, choose(clocks)};
    return followed_by({date}, {"hour hr hour_ending", "minute", "second"});
  }

  Columns year_month_and_more() const {
    const Columns date = followed_by({}, {"year yr", "month mo", "day dy"});
    return date.size() == 3 ? followed_by(date, {"hour hr", "minute", "second"}) : date;
  }

  /// Adds the columns of these names, up to the first that the table lacks.
  Columns followed_by(Columns columns, std::initializer_list<std::string_view> names) const {
    for (const std::string_view words : names) {
      const Columns found = named(words);
      if (found.size() != 1 || found == columns) break;
      columns.push_back(found[0]);
    }
    return columns;
  }

  Columns whole_and_part() const {
    for (const Subdivision& unit : kSubdivisions) {
      const Columns parts = followed_by({}, {unit.whole, unit.part});
      if (parts.size() < 2 || !mostly(sheet_, parts[0], is_number) ||
          !mostly(sheet_, parts[1], has_digit) || !comes_once_in_each_series(parts)) {
        continue;
      }
      require_no_wrap(parts[0]);
      return parts;
    }
    return {};
  }

  Columns and_series(Columns columns) const {
    columns.insert(columns.end(), series_.begin(), series_.end());
    return columns;
  }

  /// Words or whole numbers, which are no times themselves.
  bool may_name_series(size_t column) const {
    const std::vector<double> values = numbers_in(sheet_, column);
    return !may_name_time(name(column)) && !follow_the_calendar(values) &&
           std::ranges::all_of(values, [](double x) { return x == std::round(x); });
  }

  /// Unlike the hour of the day, which comes round again.
  bool comes_once_in_each_series(const Columns& columns) const {
    const Columns key = and_series(columns);
    if (is_unique(sheet_, key)) return true;
    const Columns named = named_like_series(sheet_);
    const bool is_in_order = mostly_run_one_way(numbers_in(sheet_, columns[0]));
    const Columns others = where([&](size_t other) {
      return std::ranges::count(named, other) > 0 ||
             (may_name_series(other) && (is_in_order || !mostly(sheet_, other, is_number)));
    });
    return !tell_apart(sheet_, key, others).empty();
  }

  bool has_times_as_numbers(size_t column) const {
    if (!mostly(sheet_, column, is_number)) return false;
    const std::vector<double> values = numbers_in(sheet_, column);
    if (surely_names_time(name(column))) {
      if (look_like_times(values) || mostly_run_one_way(values)) return true;
      ask(column, "are neither in order nor evenly spaced");
    }
    if (std::ranges::count(inputs_, column) > 0) return false;
    const bool is_calendar = follow_the_calendar(values);
    const bool is_named = may_name_time(name(column)) && look_like_times(values);
    if (!(is_calendar || is_named) || !comes_once_in_each_series({column})) return false;
    if (is_calendar || are_unix_times(values)) return true;
    if (!names_nothing_but_time(name(column)) && values.front() > values.back()) {
      ask(column, "may be times, or something else that falls");
    }
    require_no_wrap(column);
    return true;
  }

  /// Times of day, or a format that is not known, which then brings its error.
  bool has_other_times(size_t column) const {
    const auto is_more_than_a_number = [](auto cell) {
      return has_digit(cell) && !is_number(cell);
    };
    if (names_nothing_but_time(name(column))) return mostly(sheet_, column, is_more_than_a_number);
    if (!mostly(sheet_, column, is_time_of_day)) {
      return mostly(sheet_, column, resembles_time) && is_unique(sheet_, and_series({column}));
    }
    // Durations are written alike, but do not run one way.
    const std::vector<int> moves = moves_in(sheet_, column);
    return !moves.empty() && moves[0] != 0 &&
           std::ranges::count(moves, moves[0]) == std::ssize(moves);
  }

  void require_no_wrap(size_t column) const {
    if (wrap_around(numbers_in(sheet_, column))) ask(column, "may start again, or be out of order");
  }

  [[noreturn]] void ask(size_t column, std::string_view doubt) const {
    throw Error("{}: the numbers in the column '{}' {}\n{}", sheet_.origin, name(column), doubt,
                kCure);
  }

  const Sheet& sheet_;
  const Columns& inputs_;
  const Columns& series_;
};

/// Throws Error if another format that fits would space the rows differently.
void require_one_spacing(const Sheet& sheet, size_t column,
                         const std::vector<TimeReading>& readings) {
  const std::vector<double>& one = readings[0].seconds;
  for (const TimeReading& reading : readings) {
    const std::vector<double>& other = reading.seconds;
    for (size_t i = 0; i < one.size(); ++i) {
      if (std::abs((one[i] - one[0]) - (other[i] - other[0])) < 1) continue;
      const CsvRow& row = sheet.rows[one[i] == other[i] ? 0 : i];
      throw Error(
          "{0}: '{1}' may be {2} or {3}, and so may every other date\n"
          "  to fix: say which, with --set dates={2} or dates={3}",
          sheet.place(row, column), row.cell(column), readings[0].order, reading.order);
    }
  }
}

TimeReading read_numbers(const std::vector<std::string>& cells, char decimal_mark) {
  TimeReading reading{.has_offsets = true};
  for (const std::string& cell : cells) {
    const std::optional<double> number = parse_number(cell, decimal_mark);
    if (!number) break;
    reading.seconds.push_back(*number);
  }
  return reading;
}

const Subdivision* subdivision_in(const Sheet& sheet, const Columns& columns) {
  if (columns.size() != 2 || !mostly(sheet, columns[0], is_number)) return nullptr;
  const auto* found = std::ranges::find_if(kSubdivisions, [&](const Subdivision& unit) {
    return is_among(sheet.header.cell(columns[0]), unit.whole) &&
           is_among(sheet.header.cell(columns[1]), unit.part);
  });
  return found == std::end(kSubdivisions) ? nullptr : found;
}

/// The part may have a letter in front, as in "Q1".
TimeReading read_counts(const Sheet& sheet, const Columns& columns, const Subdivision& unit) {
  TimeReading reading{.has_offsets = true};
  for (const CsvRow& row : sheet.rows) {
    std::string_view cell = row.cell(columns[1]);
    if (cell.starts_with('Q') || cell.starts_with('W')) cell.remove_prefix(1);
    const std::optional<double> whole = parse_number(row.cell(columns[0]));
    const std::optional<double> part = parse_number(cell);
    if (!whole || !part || *part > unit.most_parts) break;
    reading.seconds.push_back(*whole * unit.most_parts + *part);
  }
  return reading;
}

[[noreturn]] void fail_to_read(const std::string& place, std::string_view cell, bool is_first,
                               const DateOrder& order) {
  const std::string any = order.required == "auto" ? "lmc reads" : "suits dates=" + order.required;
  throw Error(
      "{}: '{}' is not a time in {}\n"
      "  to fix: write it as 2024-01-31 13:00, or name another column with --set time=NAME,\n"
      "          or take the rows as they come, oldest first, with --set time=none",
      place, cell, is_first ? "a format that " + any : "the format of the rows above");
}

}  // namespace

bool may_name_time(std::string_view name) {
  return has_word_among(name, kTimeWords) || has_word_among(name, kDoubtfulWords);
}

Columns find_time_columns(const Sheet& sheet, std::string_view setting, const Columns& inputs,
                          const Columns& series) {
  if (setting == "none") return {};
  return setting == "auto" ? TimeFinder(sheet, inputs, series).find() : sheet.columns(setting);
}

std::string time_of(const Sheet& sheet, const CsvRow& row, const Columns& columns) {
  // What comes before the month, the day, the hour, the minute and the second.
  constexpr std::string_view kMarks = "-- ::";
  std::string time(row.cell(columns.at(0)));
  const bool is_year = time.size() == 4 || is_among(sheet.header.cell(columns[0]), "year yr");
  for (size_t i = 1; i < columns.size(); ++i) {
    time += kMarks[std::min(i + (is_year ? 0 : 2), kMarks.size()) - 1];
    time += row.cell(columns[i]);
  }
  return time;
}

TimeReading read_time_columns(const Sheet& sheet, const Columns& columns, const DateOrder& order) {
  std::vector<std::string> cells;
  for (const CsvRow& row : sheet.rows) cells.push_back(time_of(sheet, row, columns));
  const Subdivision* unit = subdivision_in(sheet, columns);
  std::vector<TimeReading> readings =
      unit != nullptr ? std::vector{read_counts(sheet, columns, *unit)} : read_times(cells);
  std::erase_if(readings, [&order](const TimeReading& reading) {
    return order.required != "auto" && !reading.order.empty() && reading.order != order.required;
  });
  const auto fitted = [](const TimeReading& reading) { return reading.seconds.size(); };
  for (const char mark : {'.', ','}) {
    if (std::ranges::count(readings, cells.size(), fitted) == 0)
      readings.push_back(read_numbers(cells, mark));
  }
  const size_t most = fitted(*std::ranges::max_element(readings, {}, fitted));
  if (most < cells.size())
    fail_to_read(sheet.place(sheet.rows[most], columns[0]), cells[most], most == 0, order);
  std::erase_if(readings,
                [&](const TimeReading& reading) { return fitted(reading) < cells.size(); });
  const auto usual = std::ranges::find(readings, order.usual, &TimeReading::order);
  if (usual != readings.end()) return *usual;
  require_one_spacing(sheet, columns[0], readings);
  // A tie that does not matter here says nothing of the next file.
  const auto differs = [&](const TimeReading& other) { return other.order != readings[0].order; };
  if (std::ranges::any_of(readings, differs)) readings[0].order.clear();
  return readings[0];
}

}  // namespace lmc
