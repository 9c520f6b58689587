#include "compiler/backends/c/names.h"

#include "compiler/ir/names.h"
#include "support/format.h"

namespace lmc::c {
namespace {

constexpr size_t kLongestText = 400;
constexpr size_t kLongestName = 64;

}  // namespace

std::string string_literal(std::string_view text) {
  // A star could end a comment, and two question marks start a trigraph.
  constexpr std::string_view kSpecial = "\"\\*?";
  std::string escaped;
  for (const char c : text.substr(0, kLongestText)) {
    const bool is_plain = c >= ' ' && c <= '~' && kSpecial.find(c) == std::string_view::npos;
    escaped += is_plain ? std::string(1, c) : strf("\\{:03o}", static_cast<unsigned char>(c));
  }
  return strf("\"{}{}\"", escaped, text.size() > kLongestText ? "..." : "");
}

std::string Identifiers::make(std::string_view prefix, std::string_view name) {
  std::string stem(prefix);
  bool is_in_word = false;
  for (const char c : name.substr(0, kLongestName)) {
    const bool is_kept = is_word_character(c) && c != '_';
    if (is_kept) stem += strf("{}{}", is_in_word ? "" : "_", c);
    is_in_word = is_kept;
  }
  if (stem == prefix) stem += "_unnamed";
  std::string identifier = stem;
  for (int number = 2; !taken_.insert(identifier).second; ++number)
    identifier = strf("{}_{}", stem, number);
  return identifier;
}

}  // namespace lmc::c
