#include "tools/training/tables/series.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "support/format.h"
#include "tools/training/tables/time_text.h"

namespace lmc {
namespace {

constexpr double kHour = 3600;

bool is_newest_first(std::span<const Observation> rows) {
  int64_t majority = 0;
  for (size_t i = 1; i < rows.size(); ++i) {
    if (rows[i].time != rows[i - 1].time) majority += rows[i].time < rows[i - 1].time ? 1 : -1;
  }
  return majority > 0;
}

/// How many of the first rows are pairs that each share a time.
size_t count_paired(std::span<const Observation> rows) {
  size_t count = 0;
  while (count + 1 < rows.size() && rows[count].time == rows[count + 1].time &&
         (count == 0 || rows[count].time != rows[count - 1].time)) {
    count += 2;
  }
  return count;
}

/// 2:00 2:00 2:30 2:30 was 2:00 2:30 2:00 2:30. The rows get rising times within that hour.
void unfold_repeated_hour(std::span<Observation> pairs) {
  const double start = pairs.front().time;
  const double length = pairs.back().time - start + 1;
  const std::vector<Observation> folded(pairs.begin(), pairs.end());
  for (size_t i = 0; i < folded.size(); ++i) {
    const size_t place = i / 2 + i % 2 * (folded.size() / 2);
    pairs[place] = folded[i];
    pairs[place].time =
        start + length * static_cast<double>(place) / static_cast<double>(folded.size());
  }
}

double usual_step(std::span<const Observation> rows) {
  std::vector<double> steps;
  for (size_t i = 1; i < rows.size(); ++i) steps.push_back(rows[i].time - rows[i - 1].time);
  if (steps.empty()) return 0;
  const auto median = steps.begin() + (std::ssize(steps) - 1) / 2;
  std::ranges::nth_element(steps, median);
  return *median;
}

/// Without the hour that clocks skip in spring.
double time_between(const Observation& before, const Observation& after, bool is_local) {
  const double step = after.time - before.time;
  return is_local && step > kHour && may_clocks_change(after.time) ? step - kHour : step;
}

}  // namespace

void sort_by_time(std::vector<Observation>& rows, bool is_local) {
  if (is_newest_first(rows)) std::ranges::reverse(rows);
  std::ranges::stable_sort(rows, {}, &Observation::time);
  for (std::span rest(rows); is_local && !rest.empty();) {
    const std::span pairs = rest.first(count_paired(rest));
    rest = rest.subspan(std::max<size_t>(pairs.size(), 1));
    if (pairs.empty() || (!rest.empty() && rest[0].time == pairs.back().time)) continue;
    if (pairs.back().time - pairs[0].time < kHour && may_clocks_change(pairs[0].time)) {
      unfold_repeated_hour(pairs);
    }
  }
}

Series make_series(std::string name, const std::vector<Observation>& rows, double max_gap,
                   bool is_local) {
  const double longest_step = max_gap * usual_step(rows);
  Series series{.name = std::move(name)};
  series.columns.resize(rows.at(0).values.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    const bool goes_on = i > 0 && time_between(rows[i - 1], rows[i], is_local) <= longest_step;
    if (i > 0 && !goes_on) {
      series.gaps.push_back(strf("from {} to {}", rows[i - 1].when, rows[i].when));
    }
    bool is_whole = true;
    for (size_t column = 0; column < series.columns.size(); ++column) {
      std::vector<double>& values = series.columns[column];
      const double value = rows[i].values[column];
      values.push_back(std::isnan(value) && goes_on ? values.back() : value);
      is_whole &= !std::isnan(values.back());
    }
    series.times.push_back(rows[i].time);
    series.has_target.push_back(!std::isnan(rows[i].values[0]));
    series.reach.push_back(is_whole ? 1 + (goes_on ? series.reach.back() : 0) : 0);
  }
  return series;
}

}  // namespace lmc
