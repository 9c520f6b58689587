// What people call their columns and rows. Only ASCII letters have a case here.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lmc {

bool equal_but_for_case(std::string_view a, std::string_view b);

/// Whether the list, which has spaces between its words, has this one in any case.
bool is_among(std::string_view word, std::string_view list);

/// "unixTime (s)" has "unix", "Time" and "s".
std::vector<std::string> words_of(std::string_view text);
bool has_word_among(std::string_view text, std::string_view list);
/// False for a text with no word.
bool has_only_words_among(std::string_view text, std::string_view list);

bool has_digit(std::string_view text);

}  // namespace lmc
