#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "tools/training/tables/text_columns.h"

namespace lmc {

inline constexpr std::string_view kFastTextPrefix = "__label__";

struct LabelledText {
  int64_t line = 0;
  std::string label;
  std::string text;
};

/// A CSV or TSV file with a header, fastText's `__label__` lines, or lines of label, tab, text.
/// Throws Error, with the choices, if it is not clear which column is which.
std::vector<LabelledText> read_labelled_texts(const std::filesystem::path& path,
                                              const TextColumns& columns = {});

/// The texts of such a file, which need not have labels. It may also have just a text on each line.
std::vector<std::string> read_texts(const std::filesystem::path& path, const TextColumns& columns);

/// Only lines of label, tab, text, below any header that has "label" or "text".
std::vector<LabelledText> read_tabbed_texts(const std::filesystem::path& path);

}  // namespace lmc
