#include "tools/training/tables/time_text.h"

// Months have English names, whatever the locale.
#define ONLY_C_LOCALE 1
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"  // of what a failed parse discards
#endif
#include <date/date.h>
#pragma GCC diagnostic pop

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <functional>
#include <optional>
#include <sstream>
#include <utility>

#include "support/format.h"
#include "tools/training/tables/csv.h"

namespace lmc {
namespace {

constexpr double kDay = 24 * 60 * 60;

struct Format {
  std::string pattern;           ///< as date::parse takes it
  std::string_view marks = "-";  ///< what may stand for each '-' of the pattern
  std::string_view order = "";
  size_t length = 0;  ///< of the cell, where nothing else sets its digits apart
};

/// A time of day and a zone may follow each.
const std::vector<Format>& date_formats() {
  static const std::vector<Format> formats = [] {
    const Format table[] = {
        {"%Y-%m-%d", "-/."},
        {"%d-%m-%Y", "-/.", "day-first"},
        {"%m-%d-%Y", "-/.", "month-first"},
        {"%d-%m-%y", "-/.", "day-first"},
        {"%m-%d-%y", "-/.", "month-first"},
        {"%y-%m-%d", "-/", "year-first"},
        {"%d. %m. %Y", "-", "day-first"},
        {"%d-%b-%Y", "-/ "},
        {"%d-%b-%y", "-/ "},
        {"%b-%d-%Y", "-/ "},
        {"%Y-%b-%d", "-/ "},
        {"%b %d, %Y"},
        {"%d. %b %Y"},
        {"%a, %b %d, %Y"},
        {"%a, %d %b %Y"},
        {"%a %b %d %H:%M:%S %Y"},
        {"%Y\u5e74%m\u6708%d\u65e5"},
        {"%Y-%m", "-/.M"},
        {"%m-%Y", "-/."},
        {"%Y-%b", "- "},
        {"%b-%Y", "- "},
        {"%b-%y", "- "},
        {"%Y-Q%m", "- "},
        {"Q%m-%Y", "- "},
        {"%G-W%V", "- "},
        {"%Y%m%dT%H%M%S"},
        {.pattern = "%Y%m%d%H%M%S", .length = 14},
        {.pattern = "%Y%m%d%H%M", .length = 12},
        {.pattern = "%Y%m%d%H", .length = 10},
        {.pattern = "%Y%m%d", .length = 8},
        {.pattern = "%Y%m", .length = 6},
    };
    std::vector<Format> all;
    for (const Format& format : table) {
      for (const char mark : format.marks) {
        std::ranges::replace(all.emplace_back(format).pattern, '-', mark);
      }
    }
    return all;
  }();
  return formats;
}

constexpr std::array kClockPatterns{"%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p",
                                    "%H.%M.%S", "%I %p", "%H"};

bool has(const Format& format, std::string_view field) {
  return format.pattern.find(field) != std::string::npos;
}

class TimeParser {
 public:
  bool has_seen_offset() const { return has_seen_offset_; }

  std::optional<double> moment(std::string_view cell, const Format& format) {
    if (format.length != 0 && cell.substr(0, cell.find(' ')).size() != format.length) return {};
    // A month, a quarter or a week stands for its first day.
    const bool has_day = has(format, "%d");
    const char* first_day = has(format, "%V") ? "%u " : "%d ";
    const std::optional<Parsed> parsed =
        has_day ? parse(cell, format.pattern)
                : parse("1 " + std::string(cell), first_day + format.pattern);
    if (!parsed) return std::nullopt;
    date::year_month_day day = parsed->fields.ymd;
    if (has(format, "Q")) day = day.year() / (3 * static_cast<unsigned>(day.month()) - 2) / 1;
    // %Y takes fewer than four digits too.
    if (!day.ok() || day.year() < date::year(1000)) return std::nullopt;
    const double midnight = date::sys_days(day).time_since_epoch().count() * kDay;

    std::string_view rest = parsed->rest;
    std::optional<double> since;
    if (parsed->fields.has_tod || rest.empty()) {
      since = in_utc(*parsed);
    } else if (has_day && std::string_view("T ,_").find(rest[0]) != std::string_view::npos) {
      since = time_of_day(trimmed(rest.substr(1)));
    }
    return since ? std::optional(midnight + *since) : std::nullopt;
  }

  std::optional<double> time_of_day(std::string_view text) {
    for (const char* pattern : kClockPatterns) {
      const std::optional<Parsed> parsed = parse(text, pattern);
      if (!parsed || parsed->fields.tod.to_duration() > date::days(1)) continue;
      if (const std::optional<double> seconds = in_utc(*parsed)) return seconds;
    }
    return std::nullopt;
  }

 private:
  struct Parsed {
    date::fields<std::chrono::nanoseconds> fields;
    std::chrono::minutes offset{};
    std::string rest;
  };

  std::optional<Parsed> parse(std::string_view text, const std::string& pattern) {
    stream_.clear();
    stream_.str(std::string(text));
    Parsed parsed;
    std::string zone;
    date::from_stream(stream_, pattern.c_str(), parsed.fields, &zone, &parsed.offset);
    if (stream_.fail()) return std::nullopt;
    std::getline(stream_, parsed.rest);
    return parsed;
  }

  /// The time of day, if no more than a zone follows it. A zone's name tells no offset.
  std::optional<double> in_utc(const Parsed& clock) {
    using Seconds = std::chrono::duration<double>;
    const Seconds local = clock.fields.tod.to_duration();
    std::string_view zone = trimmed(clock.rest);
    const std::string_view name =
        zone.substr(0, zone.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ"));
    if (name == "AM" || name == "PM") return std::nullopt;
    zone.remove_prefix(name.size());
    has_seen_offset_ |= !zone.empty() || name == "Z" || name == "UTC";
    if (zone.empty()) return local.count();
    for (const char* pattern : {"%Ez", "%z"}) {
      const std::optional<Parsed> parsed = parse(zone, pattern);
      const bool has_sign = zone[0] == '+' || zone[0] == '-';
      if (parsed && parsed->rest.empty() && has_sign) return (local - parsed->offset).count();
    }
    return std::nullopt;
  }

  std::istringstream stream_;
  bool has_seen_offset_ = false;
};

/// The library puts two-digit years between 1969 and 2068, which would tear 1960 from 1970.
void join_centuries(std::vector<double>& seconds) {
  constexpr double kCentury = 36525 * kDay;
  std::vector<double> sorted = seconds;
  std::ranges::sort(sorted);
  const auto tear = std::ranges::adjacent_find(sorted, [&sorted](double before, double after) {
    return after - before > sorted.front() + kCentury - sorted.back();
  });
  if (tear == sorted.end()) return;
  for (double& time : seconds) time -= time > *tear ? kCentury : 0;
}

/// Times of day with no date may run past midnight, if the rows are in order.
void pass_midnights(std::vector<double>& seconds) {
  std::vector<double> passed = seconds;
  for (size_t i = 1; i < passed.size(); ++i) {
    passed[i] += kDay * std::round((passed[i - 1] - passed[i]) / kDay);
  }
  if (std::ranges::is_sorted(passed) || std::ranges::is_sorted(passed, std::greater())) {
    seconds = std::move(passed);
  }
}

template <class Read>
TimeReading read_while_it_fits(std::span<const std::string> cells, const Read& read) {
  TimeParser parser;
  TimeReading reading;
  for (const std::string& cell : cells) {
    const std::optional<double> seconds = read(parser, cell);
    if (!seconds) break;
    reading.seconds.push_back(*seconds);
  }
  reading.has_offsets = parser.has_seen_offset();
  return reading;
}

}  // namespace

std::vector<TimeReading> read_times(std::span<const std::string> cells) {
  std::vector<TimeReading> readings;
  for (const Format& format : date_formats()) {
    TimeReading reading = read_while_it_fits(
        cells, [&](TimeParser& parser, const auto& cell) { return parser.moment(cell, format); });
    if (reading.seconds.empty()) continue;
    if (has(format, "%y")) join_centuries(reading.seconds);
    reading.order = format.order;
    readings.push_back(std::move(reading));
  }
  if (readings.empty() && !cells.empty() && is_time_of_day(cells[0])) {
    readings.push_back(read_while_it_fits(cells, std::mem_fn(&TimeParser::time_of_day)));
    pass_midnights(readings[0].seconds);
  }
  return readings;
}

bool is_time(std::string_view cell) { return !read_times(std::array{std::string(cell)}).empty(); }

bool is_time_of_day(std::string_view cell) {
  const bool is_more_than_a_number =
      cell.find_first_of(":mM") != std::string_view::npos || std::ranges::count(cell, '.') == 2;
  return is_more_than_a_number && TimeParser().time_of_day(cell);
}

bool may_clocks_change(double seconds) {
  const double days = std::floor(seconds / kDay);
  const date::sys_days day{date::days(static_cast<int>(days))};
  const date::month month = date::year_month_day(day).month();
  const double hour = (seconds - days * kDay) / 3600;
  return date::weekday(day) == date::Sunday && hour >= 1 && hour <= 4 &&
         (month == date::March || month == date::April ||
          (month >= date::September && month <= date::November));
}

}  // namespace lmc
