#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "tools/training/tables/series.h"
#include "tools/training/tables/time_column.h"

namespace lmc {

/// Series of numbers from a CSV file.
struct Table {
  /// A table is split by its times, so that no series trains on what is the future of another.
  int64_t size() const { return std::ssize(times); }

  std::vector<std::string> names;  ///< of each series' columns
  std::vector<Series> series;      ///< in order of name
  std::vector<double> times;       ///< each once, in order
  std::string date_order;          ///< as TimeReading has it
};

/// docs/tasks.md explains the settings.
struct TableRequest {
  std::vector<std::string> names;  ///< these come first; the header is the row that has the first
  bool with_other_numbers = false;
  std::string decimal = "auto";
  std::string time = "auto";
  std::string series = "auto";
  DateOrder dates;
  double max_gap = 5;
  bool skips_empty_rows = false;  ///< even with no time column, where they are missing values
};

/// Reads a CSV file however it was saved, and notes its gaps and missing values. Throws Error, with
/// the row and the column, for a value or a time that is ambiguous or cannot be read.
Table read_table(const std::filesystem::path& path, const TableRequest& request);

}  // namespace lmc
