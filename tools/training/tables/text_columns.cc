#include "tools/training/tables/text_columns.h"

#include <algorithm>
#include <span>
#include <utility>

#include "runtime/text/text_file.h"
#include "support/error.h"
#include "tools/training/tables/words.h"

namespace lmc {
namespace {

using Columns = std::vector<size_t>;

/// What a column is for.
struct Role {
  std::string_view key;    ///< of --set, and the name that leaves no doubt
  std::string_view names;  ///< the others that people give it
};
constexpr Role kLabel{"label",
                      "label labels class category sentiment polarity target topic intent tag"};
constexpr Role kText{
    "text",
    "text texts sentence review content message body comment tweet document utterance "
    "question headline title description abstract article summary"};

bool is_by_number(std::string_view setting) {
  return has_digit(setting) && setting.find_first_not_of("0123456789, ") == std::string_view::npos;
}

Columns candidates(const CsvRow& header, const Role& role, std::string_view setting) {
  if (setting != "auto") {
    const std::vector<std::string> names = split_names(setting);
    return columns_named(header, names.empty() ? "" : names[0]);
  }
  Columns found = columns_named(header, role.key);
  if (!found.empty()) return found;
  for (size_t column = 0; column < header.cells.size(); ++column) {
    if (has_only_words_among(header.cells[column], role.names)) found.push_back(column);
  }
  return found;
}

bool is_index(std::string_view name) {
  return name.empty() || is_among(name, "id idx index") || name.starts_with("Unnamed: ");
}

/// If no name says so, it is the only one that is left.
Columns choose(const Sheet& sheet, const Role& role, const std::string& setting,
               const Columns& taken) {
  if (setting != "auto" && !split_names(setting).empty()) return sheet.columns(setting);
  const auto is_taken = [&taken](size_t column) { return std::ranges::count(taken, column) > 0; };
  Columns found = candidates(sheet.header, role, "auto");
  std::erase_if(found, is_taken);
  const bool is_named = !found.empty();
  for (size_t column = 0; column < sheet.header.cells.size() && !is_named; ++column) {
    if (!is_taken(column) && !is_index(sheet.header.cell(column))) found.push_back(column);
  }
  if (found.size() == 1) return found;
  throw Error(
      "it is not clear which column of {0} is the {1}: {2}\n  to fix: choose it, with --set "
      "{1}=NAME",
      sheet.origin, role.key, sheet.describe_header());
}

class SheetFinder {
 public:
  SheetFinder(std::string_view content, const std::string& origin, const TextColumns& columns)
      : content_(content), lines_(filled_lines(content)), origin_(origin), columns_(columns) {}

  std::optional<Sheet> find(bool needs_labels) const {
    const char separator = has_tab(lines_.at(0)) ? '\t' : find_separator(content_);
    if (is_by_number(columns_.label) || is_by_number(columns_.text))
      return with_numbers_for_names(separator);
    if (std::optional<Sheet> sheet = below_usual_header()) return sheet;
    const CsvRow first = split_line(lines_[0].text, '\t');
    if (!needs_labels && first.cells.size() == 1) {
      const bool is_header = !candidates(first, kText, columns_.text).empty();
      return is_header ? std::optional(below(lines_[0], '\t')) : std::nullopt;
    }
    if (columns_.label == "auto" && columns_.text == "auto") return std::nullopt;
    return below(lines_[0], separator);  // whose error then lists the names that there are
  }

 private:
  std::optional<Sheet> below_usual_header() const {
    constexpr size_t kMostTitles = 10;
    for (const Line& line : std::span(lines_).first(std::min(lines_.size(), kMostTitles))) {
      for (const char separator : std::string_view(has_tab(line) ? "\t" : ",;|")) {
        const CsvRow row = split_line(line.text, separator);
        if (row.cells.size() > 1 && is_header(row, &line == lines_.data()))
          return below(line, separator);
      }
      if (split_line(line.text, '\t').cells.size() > 1) break;  // no title, so an example
    }
    return std::nullopt;
  }

  bool is_header(const CsvRow& row, bool is_first) const {
    const bool names_label = !candidates(row, kLabel, columns_.label).empty();
    const bool names_text = !candidates(row, kText, columns_.text).empty();
    if (names_label && names_text) return true;
    const auto is_short = [](const std::string& cell) { return words_of(cell).size() <= 4; };
    if (!is_first || !std::ranges::all_of(row.cells, is_short)) return false;
    if (!columns_named(row, kLabel.key).empty() || !columns_named(row, kText.key).empty())
      return true;
    if (!has_tab(lines_[0])) return names_label || names_text;
    // One name may be chance, in a line that could be a label, a tab and a text.
    const auto has_same_label = [&row](const Line& line) {
      return split_line(line.text, '\t').cell(0) == row.cell(0);
    };
    return (names_label || (row.cells.size() > 2 && (names_text || is_index(row.cell(0))))) &&
           std::ranges::count_if(lines_, has_same_label) == 1;
  }

  Sheet below(const Line& header, char separator) const {
    const std::string_view text = content_.substr(header.text.data() - content_.data());
    Sheet sheet{.origin = origin_,
                .separator = separator,
                .rows = split_csv(text, separator, origin_, header.number)};
    sheet.header = std::move(sheet.rows.at(0));
    sheet.rows.erase(sheet.rows.begin());
    return sheet;
  }

  Sheet with_numbers_for_names(char separator) const {
    Sheet sheet{
        .origin = origin_, .separator = separator, .rows = split_csv(content_, separator, origin_)};
    const size_t width = std::max<size_t>(sheet.rows.at(0).cells.size(), 2);
    while (sheet.header.cells.size() < width)
      sheet.header.cells.push_back(strf("{}", sheet.header.cells.size() + 1));
    return sheet;
  }

  std::string_view content_;
  std::vector<Line> lines_;
  const std::string& origin_;
  const TextColumns& columns_;
};

}  // namespace

std::optional<TextSheet> find_text_sheet(std::string_view content, const std::string& origin,
                                         const TextColumns& columns, bool needs_labels) {
  std::optional<Sheet> sheet = SheetFinder(content, origin, columns).find(needs_labels);
  if (!sheet) return std::nullopt;
  const Columns text =
      choose(*sheet, kText, columns.text, candidates(sheet->header, kLabel, columns.label));
  const Columns label = needs_labels ? choose(*sheet, kLabel, columns.label, text) : Columns();
  if (std::ranges::find_first_of(text, label) != text.end()) {
    throw Error("{}: the label's column cannot be part of the text", origin);
  }
  return TextSheet{*std::move(sheet), label, text};
}

std::vector<Line> filled_lines(std::string_view content) {
  std::vector<Line> lines;
  int64_t number = 0;
  for (const std::string_view line : split_lines(content)) {
    ++number;
    if (!trimmed(line).empty()) lines.push_back({number, line});
  }
  return lines;
}

bool has_tab(const Line& line) { return line.text.find('\t') != std::string_view::npos; }

}  // namespace lmc
