// Whether a column's numbers behave as times do, or as measurements.
#pragma once

#include <vector>

namespace lmc {

bool mostly_run_one_way(const std::vector<double>& values);

bool are_unix_times(const std::vector<double>& values);

/// They are evenly spaced or as large as Unix times, in any order.
bool look_like_times(std::vector<double> values);

/// They are years, dates such as 20240131 or Unix times, at a steady step. No name need say so.
bool follow_the_calendar(std::vector<double> values);

/// As in 364, 365, 1, 2. That is a count which starts again, or two pieces in the wrong order.
bool wrap_around(const std::vector<double>& values);

}  // namespace lmc
