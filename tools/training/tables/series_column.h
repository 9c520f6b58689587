// Which of a table's columns tell its series apart, such as a site or a product.
#pragma once

#include <vector>

#include "tools/training/tables/csv.h"

namespace lmc {

/// Whether no two rows have the same cells in these columns. Rows with none there do not count.
bool is_unique(const Sheet& sheet, const std::vector<size_t>& key);

bool varies(const Sheet& sheet, const std::vector<size_t>& columns);

/// The one or two of the candidates that make `key` unique with the fewest series, if any do.
std::vector<size_t> tell_apart(const Sheet& sheet, const std::vector<size_t>& key,
                               const std::vector<size_t>& candidates);

/// The columns that have a name such as "site" or "store_id", and a few values that each recur.
std::vector<size_t> named_like_series(const Sheet& sheet);

/// The columns of words in which each value has one long run of rows, as if tables were stacked.
std::vector<size_t> named_in_blocks(const Sheet& sheet);

}  // namespace lmc
