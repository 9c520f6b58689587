#include "tools/training/tables/labelled_texts.h"

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "runtime/text/text_file.h"
#include "runtime/text/tokenizer.h"
#include "support/error.h"
#include "tools/common/console.h"
#include "tools/training/tables/csv.h"
#include "tools/training/tables/words.h"

namespace lmc {
namespace {

using Texts = std::vector<LabelledText>;

// Lines of label, tab, text.

/// A spreadsheet puts a cell in quotes, and doubles those inside it.
std::string unquoted(std::string_view cell) {
  if (cell.size() < 2 || !cell.starts_with('"') || !cell.ends_with('"')) return std::string(cell);
  const std::string inside(cell.substr(1, cell.size() - 2));
  const bool has_lone_quote = replace_all(inside, "\"\"", "").find('"') != std::string::npos;
  return has_lone_quote ? std::string(cell) : replace_all(inside, "\"\"", "\"");
}

Texts split_at_tabs(std::span<const Line> lines, const std::string& origin, bool needs_labels) {
  Texts texts;
  for (const auto& [number, line] : lines) {
    const size_t tab = line.find('\t');
    if (tab == std::string_view::npos) {
      throw Error(
          "{}:{}: there is no tab after a label, and no header names the columns 'label' and "
          "'text'\n"
          "  to fix: choose the columns with --set label=NAME --set text=NAME, or by number if "
          "there\n"
          "          is no header",
          origin, number);
    }
    const std::string label = unquoted(trimmed(line.substr(0, tab)));
    if (needs_labels && label.empty())
      throw Error("{}:{}: there is no label before the tab", origin, number);
    const std::string text = unquoted(trimmed(line.substr(tab + 1)));
    const bool is_header = equal_but_for_case(label, "label") || equal_but_for_case(text, "text");
    if (!texts.empty() || !is_header) texts.push_back({number, label, text});
  }
  return texts;
}

/// A stray tab is part of a text, but one in every line is a column, which may give the label away.
void require_two_columns(std::span<const Line> lines, const std::string& origin) {
  constexpr size_t kFewestToTell = 5;
  const auto width = [](const Line& line) { return split_line(line.text, '\t').cells.size(); };
  const size_t wide =
      std::ranges::count_if(lines, [&](const Line& line) { return width(line) > 2; });
  if (wide < kFewestToTell || 10 * wide < 9 * lines.size()) return;
  throw Error(
      "{} has {} columns, and no header names them 'label' and 'text'\n"
      "  to fix: choose them by name or by number, as in --set label=1 --set text=2,3",
      origin, std::max<size_t>(width(lines[0]), 3));
}

// fastText's lines.

bool is_fasttext_label(std::string_view word) { return word.starts_with(kFastTextPrefix); }

bool is_fasttext(std::span<const Line> lines) {
  return std::ranges::any_of(Tokenizer().split_prompt(lines[0].text), is_fasttext_label);
}

Texts split_fasttext(std::span<const Line> lines, const std::string& origin, bool needs_labels) {
  Texts texts;
  for (const auto& [number, line] : lines) {
    Tokens words = Tokenizer().split_prompt(line);
    const Tokens labels(words.begin(),
                        std::ranges::stable_partition(words, is_fasttext_label).begin());
    if (needs_labels && (labels.size() != 1 || labels[0] == kFastTextPrefix)) {
      throw Error("{}:{}: a line needs one {}NAME, and this one has {}", origin, number,
                  kFastTextPrefix, labels.empty() ? "none" : join(labels, " "));
    }
    texts.push_back({number,
                     labels.empty() ? "" : std::string(labels[0].substr(kFastTextPrefix.size())),
                     join(std::span(words).subspan(labels.size()), " ")});
  }
  return texts;
}

// Columns.

bool has_line_break(const CsvRow& row) {
  return std::ranges::any_of(
      row.cells, [](const std::string& cell) { return cell.find('\n') != std::string::npos; });
}

bool is_label_tab_text(const TextSheet& table) {
  const Sheet& sheet = table.sheet;
  return sheet.separator == '\t' && sheet.header.cells.size() == 2 &&
         table.text == std::vector<size_t>{1} && std::ranges::none_of(sheet.rows, has_line_break);
}

Texts take_columns(const TextSheet& table) {
  const auto& [sheet, label, text] = table;
  Texts texts;
  for (const CsvRow& row : sheet.rows) {
    if (row.cells.empty() || row.cells == sheet.header.cells) continue;
    sheet.require_width(row);
    texts.push_back({row.number, replace_all(Sheet::joined(row, label), "\n", " "),
                     replace_all(Sheet::joined(row, text), "\n", " ")});
    if (!label.empty() && texts.back().label.empty()) {
      throw Error("{}: there is no label", sheet.place(row, label[0]));
    }
  }
  return texts;
}

/// Nothing, for a file that needs no labels and has just a text on each line.
std::optional<Texts> split_examples(std::string_view content, const std::string& origin,
                                    const TextColumns& columns, bool needs_labels) {
  std::vector<Line> lines = filled_lines(content);
  if (lines.empty()) throw Error("{} has no examples", origin);
  if (is_fasttext(lines)) return split_fasttext(lines, origin, needs_labels);
  if (const std::optional<TextSheet> table =
          find_text_sheet(content, origin, columns, needs_labels)) {
    // As with no header, all that follows the first tab is the text.
    if (!is_label_tab_text(*table)) return take_columns(*table);
    const CsvRow& header = table->sheet.header;
    std::erase_if(lines, [&header](const Line& line) {
      return line.number <= header.number || split_line(line.text, '\t').cells == header.cells;
    });
  } else if (!needs_labels && !std::ranges::all_of(lines, has_tab)) {
    return std::nullopt;
  }
  require_two_columns(lines, origin);
  return split_at_tabs(lines, origin, needs_labels);
}

/// A header of names that are not known would become a label. It is a first line of a word or two
/// whose label no other line has, where every other label recurs.
void leave_out_unknown_header(Texts& texts, const std::string& origin) {
  constexpr size_t kFewestToTell = 10;
  if (texts.size() < kFewestToTell || texts[0].line != 1 || words_of(texts[0].text).size() > 2)
    return;
  std::map<std::string, int64_t> counts;
  for (const LabelledText& text : texts) ++counts[text.label];
  const auto is_lone = [](const auto& entry) { return entry.second == 1; };
  if (counts[texts[0].label] > 1 || std::ranges::count_if(counts, is_lone) > 1) return;
  print_note(strf("{}: taking the first line, '{}' and '{}', for a header", origin, texts[0].label,
                  texts[0].text));
  texts.erase(texts.begin());
}

}  // namespace

Texts read_labelled_texts(const std::filesystem::path& path, const TextColumns& columns) {
  Texts texts = *split_examples(read_text(path), path.string(), columns, /*needs_labels=*/true);
  if (texts.empty()) throw Error("{} has no examples", path);
  leave_out_unknown_header(texts, path.string());
  return texts;
}

std::vector<std::string> read_texts(const std::filesystem::path& path, const TextColumns& columns) {
  const std::string content = read_text(path);
  std::vector<std::string> texts;
  if (std::optional<Texts> rows =
          split_examples(content, path.string(), columns, /*needs_labels=*/false)) {
    leave_out_unknown_header(*rows, path.string());
    for (LabelledText& row : *rows) texts.push_back(std::move(row.text));
  } else {
    for (const std::string_view line : split_lines(content)) texts.emplace_back(line);
  }
  return texts;
}

Texts read_tabbed_texts(const std::filesystem::path& path) {
  const std::string content = read_text(path);
  return split_at_tabs(filled_lines(content), path.string(), /*needs_labels=*/true);
}

}  // namespace lmc
