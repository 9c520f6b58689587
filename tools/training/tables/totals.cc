#include "tools/training/tables/totals.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "support/error.h"
#include "tools/common/console.h"
#include "tools/training/tables/number_text.h"
#include "tools/training/tables/time_column.h"
#include "tools/training/tables/words.h"

namespace lmc {
namespace {

constexpr std::string_view kSumWords = "total totals subtotal subtotals sum summe gesamt";
constexpr std::string_view kOtherSummaries = "average avg mean median minimum maximum";

enum class Verdict {
  kData,
  kSurelyData,  ///< even if it is the sum of the rows beside it
  kSaysTotal,   ///< but has a time of its own
  kSuspect,
  kLeftOut,
};

struct Entry {
  std::optional<double> value;
  Verdict verdict = Verdict::kData;
};

/// Allows for rounding.
bool is_near(double value, double exact) {
  return std::abs(value - exact) <= 0.005 * std::abs(exact);
}

/// The rows that a total may be of.
struct Addends {
  void add(double value) {
    sum += value;
    largest = std::max(largest, std::abs(value));
    ++count;
    nonzero += value != 0 ? 1 : 0;
  }

  bool have_sum(double value) const { return count > 1 && is_near(value, sum); }
  bool have_sum_or_mean(double value) const {
    return count > 0 && (is_near(value, sum) || is_near(value, sum / static_cast<double>(count)));
  }

  /// For a row that looks like data, it must be more than a coincidence.
  bool surely_have_sum(double value) const {
    return nonzero >= 5 && std::abs(value) > 3 * largest &&
           std::abs(value - sum) <= 1e-4 * std::abs(sum);
  }

  bool are_summed_by(const Entry& entry) const {
    switch (entry.verdict) {
      case Verdict::kData:
        return surely_have_sum(*entry.value);
      case Verdict::kSaysTotal:
        return have_sum(*entry.value);
      case Verdict::kSuspect:
        return have_sum_or_mean(*entry.value);
      default:
        return false;
    }
  }

  double sum = 0;
  double largest = 0;
  int64_t count = 0;
  int64_t nonzero = 0;
};

/// Leaves out each row that sums up all before it, or those since the last total. Returns those
/// that nothing but their sum gives away.
std::vector<size_t> find_sums(std::vector<Entry>& entries, bool has_times) {
  std::vector<size_t> unlabelled;
  Addends all;
  Addends block;
  bool follows_total = false;
  for (size_t i = 0; i < entries.size(); ++i) {
    auto& [value, verdict] = entries[i];
    if (!value) continue;
    if (all.are_summed_by(entries[i]) || block.are_summed_by(entries[i])) {
      if (std::exchange(verdict, Verdict::kLeftOut) == Verdict::kData) unlabelled.push_back(i);
    }
    if (std::exchange(follows_total, verdict == Verdict::kLeftOut) && !follows_total) block = {};
    if (follows_total || (verdict == Verdict::kSuspect && has_times)) continue;
    all.add(*value);
    block.add(*value);
  }
  return unlabelled;
}

/// Among small counts, a peak is easily the sum of the first few rows. Subtotals would go on.
void leave_out_sums(std::vector<Entry>& entries, bool has_times) {
  constexpr int64_t kBeyondChance = 20;
  std::vector<Entry> trial = entries;
  const std::vector<size_t> found = find_sums(trial, has_times);
  const auto is_nonzero = [](const Entry& entry) { return entry.value.value_or(0) != 0; };
  const auto is_total = [](const Entry& entry) { return entry.verdict == Verdict::kLeftOut; };
  if (found.size() == 1 && 2 * found[0] < entries.size()) {
    const std::span rows = std::span(trial).first(found[0]);
    const auto block = std::ranges::find_if(rows.rbegin(), rows.rend(), is_total);
    if (std::count_if(rows.rbegin(), block, is_nonzero) < kBeyondChance)
      entries[found[0]].verdict = Verdict::kSurelyData;
  }
  find_sums(entries, has_times);
}

/// Below the last total may stand the mean, the least, the greatest and the count, by any name.
void leave_out_statistics(std::vector<Entry>& entries) {
  constexpr ptrdiff_t kMostStatistics = 6;
  const auto total =
      std::ranges::find(entries.rbegin(), entries.rend(), Verdict::kLeftOut, &Entry::verdict);
  if (total - entries.rbegin() > kMostStatistics) return;
  std::vector<double> data;
  for (const auto& [value, verdict] : std::span(entries.begin(), total.base())) {
    if (value && verdict != Verdict::kLeftOut) data.push_back(*value);
  }
  if (data.empty()) return;
  const auto count = static_cast<double>(data.size());
  const double mean = std::reduce(data.begin(), data.end()) / count;
  const auto [least, most] = std::ranges::minmax(data);
  const std::array exact{least, most, count};
  const auto is_statistic = [&](const Entry& entry) {
    return !entry.value || is_near(*entry.value, mean) ||
           std::ranges::count(exact, *entry.value) > 0;
  };
  const std::span below(total.base(), entries.end());
  if (!std::ranges::all_of(below, is_statistic)) return;
  for (Entry& entry : below) entry.verdict = entry.value ? Verdict::kLeftOut : entry.verdict;
}

bool names_a_summary(std::string_view cell) {
  return has_word_among(cell, kSumWords) || has_word_among(cell, kOtherSummaries);
}

/// "Total:" or "Grand total", but not "total eclipse".
bool says_total(std::string_view cell) {
  return has_word_among(cell, kSumWords) &&
         has_only_words_among(cell, strf("{} grand sub all", kSumWords));
}

/// "2024-01-31" has three.
int64_t count_numbers(std::string_view text) {
  int64_t count = 0;
  bool is_in_number = false;
  for (const char c : text) {
    const bool is_digit = c >= '0' && c <= '9';
    if (!std::exchange(is_in_number, is_digit) && is_digit) ++count;
  }
  return count;
}

class TotalsFinder {
 public:
  TotalsFinder(const Sheet& sheet, const std::vector<size_t>& time, size_t target, char mark)
      : sheet_(sheet), time_(time) {
    for (const CsvRow& row : sheet.rows) entries_.push_back({parse_number(row.cell(target), mark)});
    time.empty() ? judge_by_labels() : judge_by_times();
    for (int pass = 0; pass < 2; ++pass) {  // A total may stand above its rows.
      leave_out_sums(entries_, /*has_times=*/!time.empty());
      std::ranges::reverse(entries_);
    }
    if (time.empty()) leave_out_statistics(entries_);
  }

  /// Throws Error for a row that is neither.
  bool is_data(size_t index) const {
    const CsvRow& row = sheet_.rows[index];
    const Verdict verdict = entries_[index].verdict;
    if (verdict != Verdict::kSuspect || time_.empty() || has_time(index)) {
      return verdict != Verdict::kLeftOut;
    }
    throw Error(
        "{}: the time is missing, and the row is no total of the others\n"
        "  to fix: give it its time, or remove it",
        sheet_.place(row, time_[0]));
  }

 private:
  bool has_time(size_t index) const {
    const CsvRow& row = sheet_.rows[index];
    const std::string time = time_of(sheet_, row, time_);
    if (!has_digit(time) || names_a_summary(time)) return false;
    // Only a row with no value can be a note, and trying every format is slow.
    return entries_[index].value || parse_number(time) || is_time(time);
  }

  void judge_by_times() {
    std::vector<size_t> dated;
    for (size_t i = 0; i < entries_.size(); ++i) {
      if (has_time(i)) dated.push_back(i);
    }
    for (size_t i = 0; i < entries_.size(); ++i) {
      if (std::ranges::binary_search(dated, i)) continue;
      const CsvRow& row = sheet_.rows[i];
      // Above or below the table, a word in place of the time is a label in any language.
      const bool is_outside = !dated.empty() && (i < dated.front() || i > dated.back());
      const bool is_labelled = std::ranges::any_of(row.cells, names_a_summary) ||
                               (is_outside && !is_missing_value(row.cell(time_[0])));
      entries_[i].verdict =
          is_labelled || !entries_[i].value ? Verdict::kLeftOut : Verdict::kSuspect;
    }
    judge_dated_totals(dated);
  }

  /// A total may share its time, as that of several sites does, or have one such as "2024-01".
  void judge_dated_totals(const std::vector<size_t>& dated) {
    const auto time_at = [this](size_t i) { return time_of(sheet_, sheet_.rows[i], time_); };
    const auto is_labelled = [this](size_t i) {
      return std::ranges::any_of(sheet_.rows[i].cells, says_total);
    };
    std::unordered_map<std::string, int64_t> rows_by_time;
    std::map<int64_t, size_t> rows_by_fields;
    for (const size_t i : dated) {
      if (!is_labelled(i)) ++rows_by_time[time_at(i)];
      ++rows_by_fields[count_numbers(time_at(i))];
    }
    for (const size_t i : dated) {
      const std::string time = time_at(i);
      const bool has_usual_time = 2 * rows_by_fields[count_numbers(time)] > dated.size();
      if (is_labelled(i)) {
        entries_[i].verdict = rows_by_time[time] > 0 ? Verdict::kLeftOut : Verdict::kSaysTotal;
      } else if (has_usual_time && rows_by_time[time] == 1 && i != dated.front() &&
                 i != dated.back()) {
        entries_[i].verdict = Verdict::kSurelyData;
      }
    }
  }

  /// "Average" may also be a grade, so a label that many rows have proves nothing.
  void judge_by_labels() {
    const std::vector<CsvRow>& rows = sheet_.rows;
    if (rows.size() > 1 && rows.back().cell(0).empty() && !rows.front().cell(0).empty()) {
      entries_.back().verdict = Verdict::kSuspect;
    }
    std::vector<size_t> labelled;
    for (size_t i = 0; i < entries_.size(); ++i) {
      if (std::ranges::any_of(sheet_.rows[i].cells, names_a_summary)) labelled.push_back(i);
    }
    if (2 * labelled.size() >= entries_.size()) return;
    const bool are_few = labelled.size() <= 3;
    const auto names_a_sum = [](std::string_view cell) { return has_word_among(cell, kSumWords); };
    for (const size_t i : labelled) {
      const std::vector<std::string>& cells = sheet_.rows[i].cells;
      const bool is_at_end = i + labelled.size() >= entries_.size() && names_a_summary(cells[0]);
      if (std::ranges::any_of(cells, says_total) || (are_few && is_at_end)) {
        entries_[i].verdict = Verdict::kLeftOut;
      } else if (are_few || std::ranges::any_of(cells, names_a_sum)) {
        entries_[i].verdict = Verdict::kSuspect;
      }
    }
  }

  const Sheet& sheet_;
  const std::vector<size_t>& time_;
  std::vector<Entry> entries_;
};

}  // namespace

void leave_out_totals(Sheet& sheet, const std::vector<size_t>& time, size_t target,
                      char decimal_mark) {
  constexpr size_t kNamed = 3;
  const TotalsFinder finder(sheet, time, target, decimal_mark);
  std::vector<CsvRow> data;
  std::vector<std::string> others;
  for (size_t i = 0; i < sheet.rows.size(); ++i) {
    CsvRow& row = sheet.rows[i];
    if (finder.is_data(i)) {
      data.push_back(std::move(row));
    } else if (others.size() < kNamed) {
      others.push_back(strf("row {}, '{}'", row.number, trimmed(join(row.cells, " "))));
    }
  }
  const int64_t count = std::ssize(sheet.rows) - std::ssize(data);
  sheet.rows = std::move(data);
  if (count == 0) return;
  print_note(strf("{}: leaving out {} of totals or notes: {}{}", sheet.origin,
                  counted(count, "row"), join(others, "; "),
                  count > std::ssize(others) ? "; ..." : ""));
}

}  // namespace lmc
