// Which of a file's columns are the label and the text.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tools/training/tables/csv.h"

namespace lmc {

/// Each is "auto", or a name in the header, or a number from 1 in a file that has no header. The
/// text may be several, with commas between.
struct TextColumns {
  std::string label = "auto";
  std::string text = "auto";
};

struct TextSheet {
  Sheet sheet;
  std::vector<size_t> label;  ///< empty if labels are not needed
  std::vector<size_t> text;
};

/// Nothing for a file with no header, unless `columns` chooses some. Throws Error, with the
/// header's names, if it is not clear which column is which. `content` is not all blank.
std::optional<TextSheet> find_text_sheet(std::string_view content, const std::string& origin,
                                         const TextColumns& columns, bool needs_labels);

struct Line {
  int64_t number = 0;
  std::string_view text;
};

/// Those that are not blank.
std::vector<Line> filled_lines(std::string_view content);
bool has_tab(const Line& line);

}  // namespace lmc
