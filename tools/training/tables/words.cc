#include "tools/training/tables/words.h"

#include <algorithm>
#include <cctype>

namespace lmc {

bool equal_but_for_case(std::string_view a, std::string_view b) {
  return std::ranges::equal(
      a, b, [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); });
}

bool is_among(std::string_view word, std::string_view list) {
  while (!list.empty()) {
    const std::string_view first = list.substr(0, list.find(' '));
    if (equal_but_for_case(word, first)) return true;
    list.remove_prefix(std::min(first.size() + 1, list.size()));
  }
  return false;
}

std::vector<std::string> words_of(std::string_view text) {
  std::vector<std::string> words;
  unsigned char before = ' ';
  const auto is_letter = [](unsigned char c) { return std::isalpha(c) != 0 || c >= 0x80; };
  for (const unsigned char c : text) {
    const bool starts = !is_letter(before) || (std::islower(before) != 0 && std::isupper(c) != 0);
    if (is_letter(c)) (starts ? words.emplace_back() : words.back()) += static_cast<char>(c);
    before = c;
  }
  return words;
}

bool has_word_among(std::string_view text, std::string_view list) {
  return std::ranges::any_of(words_of(text),
                             [list](const std::string& word) { return is_among(word, list); });
}

bool has_only_words_among(std::string_view text, std::string_view list) {
  const std::vector<std::string> words = words_of(text);
  return !words.empty() && std::ranges::all_of(words, [list](const std::string& word) {
    return is_among(word, list);
  });
}

bool has_digit(std::string_view text) {
  return text.find_first_of("0123456789") != std::string_view::npos;
}

}  // namespace lmc
