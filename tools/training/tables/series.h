// Puts a table's rows in order of time, cuts them at gaps and fills what is missing.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace lmc {

/// One row of a file.
struct Observation {
  int64_t row = 0;
  double time = 0;
  std::string when;            ///< as the file has it
  std::vector<double> values;  ///< the target first, and NaN for what is missing
};

/// The rows of one site or product, oldest first.
struct Series {
  int64_t size() const { return std::ssize(times); }

  std::string name;  ///< empty in a file of one series
  std::vector<double> times;
  /// A missing value is the last one before it. It stays NaN if there is none since the last gap.
  std::vector<std::vector<double>> columns;
  std::vector<bool> has_target;  ///< whether the file had it
  /// How long a window may be that ends at each row: it can span neither a gap nor a NaN.
  std::vector<int64_t> reach;
  std::vector<std::string> gaps;  ///< each "from 2024-01-20 to 2024-02-20"
};

/// Sorts rows that were in the file's order. With `is_local`, the hour that daylight saving repeats
/// stays in the order of the file. Any other rows that share a time end up side by side.
void sort_by_time(std::vector<Observation>& rows, bool is_local);

/// From sorted rows. A gap is a step of more than `max_gap` times the median one.
Series make_series(std::string name, const std::vector<Observation>& rows, double max_gap,
                   bool is_local);

}  // namespace lmc
