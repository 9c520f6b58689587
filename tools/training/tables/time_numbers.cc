#include "tools/training/tables/time_numbers.h"

#include <algorithm>
#include <cmath>

#include "support/format.h"
#include "tools/training/tables/time_text.h"

namespace lmc {
namespace {

constexpr double kLeastUnixTime = 1e8;

std::vector<double> steps_between(const std::vector<double>& values) {
  std::vector<double> steps;
  for (size_t i = 1; i < values.size(); ++i) {
    if (values[i] != values[i - 1]) steps.push_back(values[i] - values[i - 1]);
  }
  return steps;
}

/// How many steps go against the direction of most.
int64_t count_turns(const std::vector<double>& steps) {
  const int64_t rises = std::ranges::count_if(steps, [](double step) { return step > 0; });
  return std::min(rises, std::ssize(steps) - rises);
}

bool is_calendar_number(double x) {
  constexpr double kMostUnixTime = 4e9;
  if (x != std::round(x)) return false;
  if (x >= 1700 && x <= 2200) return true;
  const auto is_unix_time = [x](double per_second) {
    return x >= kLeastUnixTime * per_second && x <= kMostUnixTime * per_second;
  };
  return std::ranges::any_of(std::initializer_list<double>{1, 1e3, 1e6, 1e9}, is_unix_time) ||
         is_time(strf("{:.0f}", x));
}

}  // namespace

bool mostly_run_one_way(const std::vector<double>& values) {
  const std::vector<double> steps = steps_between(values);
  return 10 * count_turns(steps) <= std::ssize(steps);
}

bool are_unix_times(const std::vector<double>& values) {
  return std::ranges::min(values) >= kLeastUnixTime;
}

bool look_like_times(std::vector<double> values) {
  std::ranges::sort(values);
  std::vector<double> steps = steps_between(values);
  std::ranges::sort(steps);
  return are_unix_times(values) ||
         (!steps.empty() && steps[steps.size() * 2 / 3] < 1.05 * steps[0]);
}

bool follow_the_calendar(std::vector<double> values) {
  constexpr size_t kFewestSteps = 3;
  std::ranges::sort(values);
  std::vector<double> steps = steps_between(values);
  if (steps.size() < kFewestSteps) return false;
  std::ranges::sort(steps);
  if (2 * std::ranges::count(steps, steps[steps.size() / 2]) <= std::ssize(steps)) return false;
  values.erase(std::ranges::unique(values).begin(), values.end());
  return std::ranges::all_of(values, is_calendar_number);
}

bool wrap_around(const std::vector<double>& values) {
  const std::vector<double> steps = steps_between(values);
  if (count_turns(steps) != 1) return false;
  const auto [least, most] = std::ranges::minmax(values);
  // Two series of the same times would end beyond their start.
  const double wrap = std::copysign(most - least, values.back() - values.front());
  return least <= 1 && std::ranges::count(steps, wrap) > 0;
}

}  // namespace lmc
