// Dates and times of day, in the formats that people's files have.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lmc {

/// A column as one format reads it.
struct TimeReading {
  /// "day-first", "month-first" or "year-first", for a format that could be taken for another.
  std::string order;
  std::vector<double> seconds;  ///< since 1970, for each cell before the first that does not fit
  bool has_offsets = false;     ///< from UTC; without them, daylight saving repeats an hour
};

/// One for each format that fits the first cell.
std::vector<TimeReading> read_times(std::span<const std::string> cells);

/// Whether some format fits.
bool is_time(std::string_view cell);
/// Whether it is a time of day with no date: "13:30", "1 PM".
bool is_time_of_day(std::string_view cell);

/// Whether clocks may change within the hour of this local time: early on a Sunday in spring or
/// autumn.
bool may_clocks_change(double seconds);

}  // namespace lmc
