// Which of a table's columns tell the time, and what they say.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/training/tables/csv.h"
#include "tools/training/tables/time_text.h"

namespace lmc {

/// Such as "date" or "hour_ending", but also "days left".
bool may_name_time(std::string_view name);

/// One column, a date and a time of day, or a year, a month and so on. None for a table with no
/// time. `setting` is "auto", "none" or their names. `inputs` has the columns that are known to be
/// measurements, the target first, and `series` those known to tell series apart. Throws Error,
/// with the choices, where the table leaves it open.
std::vector<size_t> find_time_columns(const Sheet& sheet, std::string_view setting,
                                      const std::vector<size_t>& inputs,
                                      const std::vector<size_t>& series);

/// The row's time, as one text.
std::string time_of(const Sheet& sheet, const CsvRow& row, const std::vector<size_t>& columns);

/// What decides between formats such as 31/01/2024 and 01/31/2024.
struct DateOrder {
  std::string required = "auto";
  std::string usual;  ///< that of the training data, which settles a tie
};

/// Each row's time, by the format that fits them all. Plain numbers stand for themselves. Throws
/// Error if none fits, or if two do and space the rows differently.
TimeReading read_time_columns(const Sheet& sheet, const std::vector<size_t>& columns,
                              const DateOrder& order);

}  // namespace lmc
