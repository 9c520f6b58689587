#include "tools/training/tables/series_column.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "support/format.h"
#include "tools/training/tables/number_text.h"
#include "tools/training/tables/words.h"

namespace lmc {
namespace {

using Columns = std::vector<size_t>;

constexpr std::string_view kSeriesWords =
    "series id site store shop station sensor device meter machine symbol ticker item product sku "
    "location city region country plant building warehouse branch customer "
    "client company firm stock household host server room zone area district county";
constexpr std::string_view kQualifiers = "unique name code key no nbr number";

struct Tally {
  size_t rows = 0;
  size_t different = 0;
};

Tally tally(const Sheet& sheet, const Columns& columns) {
  std::unordered_set<std::string> seen;
  size_t rows = 0;
  for (const CsvRow& row : sheet.rows) {
    std::string cells = Sheet::joined(row, columns);
    if (cells.empty()) continue;
    seen.insert(std::move(cells));
    ++rows;
  }
  return {rows, seen.size()};
}

/// A column of measurements tells rows apart too, but into series of a row or two.
bool divides_into_series(const Tally& tally) {
  constexpr size_t kFewestRows = 3;
  return tally.different > 1 && kFewestRows * tally.different <= tally.rows;
}

}  // namespace

bool is_unique(const Sheet& sheet, const Columns& key) {
  const auto [rows, different] = tally(sheet, key);
  return rows == different;
}

bool varies(const Sheet& sheet, const Columns& columns) {
  return tally(sheet, columns).different > 1;
}

Columns tell_apart(const Sheet& sheet, const Columns& key, const Columns& candidates) {
  constexpr size_t kMostTried = 6;
  std::vector<std::pair<size_t, size_t>> ranked;  // how many series, and the column
  for (const size_t column : candidates) {
    const Tally values = tally(sheet, {column});
    if (divides_into_series(values)) ranked.emplace_back(values.different, column);
  }
  std::ranges::sort(ranked);
  ranked.resize(std::min(ranked.size(), kMostTried));
  std::vector<Columns> choices;
  for (size_t i = 0; i < ranked.size(); ++i) {
    choices.push_back({ranked[i].second});
    for (size_t j = 0; j < i; ++j) choices.push_back({ranked[j].second, ranked[i].second});
  }
  for (const Columns& choice : choices) {
    Columns longer = key;
    longer.insert(longer.end(), choice.begin(), choice.end());
    if (divides_into_series(tally(sheet, choice)) && is_unique(sheet, longer)) return choice;
  }
  return {};
}

Columns named_like_series(const Sheet& sheet) {
  Columns found;
  for (size_t column = 0; column < sheet.header.cells.size(); ++column) {
    const std::string_view name = sheet.header.cell(column);
    if (has_word_among(name, kSeriesWords) &&
        has_only_words_among(name, strf("{} {}", kSeriesWords, kQualifiers)) &&
        divides_into_series(tally(sheet, {column}))) {
      found.push_back(column);
    }
  }
  return found;
}

Columns named_in_blocks(const Sheet& sheet) {
  constexpr int64_t kShortestBlock = 10;
  Columns found;
  for (size_t column = 0; column < sheet.header.cells.size(); ++column) {
    std::vector<int64_t> blocks;
    std::string_view name;
    for (const CsvRow& row : sheet.rows) {
      if (std::exchange(name, row.cell(column)) != row.cell(column) || blocks.empty())
        blocks.push_back(0);
      ++blocks.back();
    }
    if (blocks.size() > 1 && std::ranges::min(blocks) >= kShortestBlock && !parse_number(name) &&
        blocks.size() == tally(sheet, {column}).different) {
      found.push_back(column);
    }
  }
  return found;
}

}  // namespace lmc
