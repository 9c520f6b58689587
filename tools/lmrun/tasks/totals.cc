#include "tools/lmrun/tasks/totals.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "tools/common/run_tool.h"
#include "tools/lmrun/tasks/number_text.h"
#include "tools/lmrun/tasks/time_column.h"
#include "tools/lmrun/tasks/words.h"

namespace lmc {
namespace {

constexpr std::string_view kSumWords = "total totals subtotal subtotals sum summe gesamt";
constexpr std::string_view kOtherSummaries = "average avg mean median minimum maximum";

enum class Verdict { kData, kSuspect, kLeftOut };

struct Entry {
  std::optional<double> value;
  Verdict verdict = Verdict::kData;
};

/// The rows that a total may be of.
struct Addends {
  void add(double value) {
    sum += value;
    largest = std::max(largest, std::abs(value));
    ++count;
    nonzero += value != 0 ? 1 : 0;
  }

  /// Allows for rounding.
  bool have_sum_or_mean(double value) const {
    const auto is_near = [value](double x) { return std::abs(value - x) <= 0.005 * std::abs(x); };
    return count > 0 && (is_near(sum) || is_near(sum / static_cast<double>(count)));
  }

  /// For a row that looks like data, it must be more than a coincidence.
  bool surely_have_sum(double value) const {
    return nonzero >= 5 && std::abs(value) > 3 * largest &&
           std::abs(value - sum) <= 1e-4 * std::abs(sum);
  }

  double sum = 0;
  double largest = 0;
  int64_t count = 0;
  int64_t nonzero = 0;
};

/// Leaves out each row that sums up all before it, or those since the last total.
void find_sums(std::vector<Entry>& entries, bool may_look_like_data) {
  Addends all;
  Addends block;
  bool follows_total = false;
  for (auto& [value, verdict] : entries) {
    if (!value) continue;
    const bool is_suspect = verdict == Verdict::kSuspect;
    const auto sums_up = [&, x = *value](const Addends& rows) {
      return is_suspect ? rows.have_sum_or_mean(x) : may_look_like_data && rows.surely_have_sum(x);
    };
    if (sums_up(all) || sums_up(block)) verdict = Verdict::kLeftOut;
    if (std::exchange(follows_total, verdict == Verdict::kLeftOut) && !follows_total) block = {};
    if (follows_total || (is_suspect && !may_look_like_data)) continue;
    all.add(*value);
    block.add(*value);
  }
}

bool names_a_summary(std::string_view cell) {
  return has_word_among(cell, kSumWords) || has_word_among(cell, kOtherSummaries);
}

/// "Total:" or "Grand total", but not "total eclipse".
bool says_total(std::string_view cell) {
  return has_word_among(cell, kSumWords) &&
         has_only_words_among(cell, strf("{} grand sub all", kSumWords));
}

class TotalsFinder {
 public:
  TotalsFinder(const Sheet& sheet, const std::vector<size_t>& time, size_t target, char mark)
      : sheet_(sheet), time_(time) {
    for (const CsvRow& row : sheet.rows) entries_.push_back({parse_number(row.cell(target), mark)});
    time.empty() ? judge_by_labels() : judge_by_times();
    for (int pass = 0; pass < 2; ++pass) {  // A total may stand above its rows.
      find_sums(entries_, /*may_look_like_data=*/time.empty());
      std::ranges::reverse(entries_);
    }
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

  /// Such as the total of several sites on each day.
  void judge_dated_totals(const std::vector<size_t>& dated) {
    std::vector<size_t> labelled;
    std::unordered_set<std::string> other_times;
    for (const size_t i : dated) {
      if (std::ranges::any_of(sheet_.rows[i].cells, says_total)) {
        labelled.push_back(i);
      } else {
        other_times.insert(time_of(sheet_, sheet_.rows[i], time_));
      }
    }
    for (const size_t i : labelled) {
      const bool shares_time = other_times.contains(time_of(sheet_, sheet_.rows[i], time_));
      entries_[i].verdict = shares_time ? Verdict::kLeftOut : Verdict::kSuspect;
    }
  }

  /// "Average" may also be a grade, so a label that many rows have proves nothing.
  void judge_by_labels() {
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
