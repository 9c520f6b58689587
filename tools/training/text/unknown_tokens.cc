#include "tools/training/text/unknown_tokens.h"

#include <string>
#include <utility>

#include "support/format.h"
#include "tools/common/console.h"

namespace lmc {

void warn_of_unknown_tokens(TokenCounts unknown, int64_t total, std::string_view origin) {
  constexpr double kManyUnknown = 0.1;
  constexpr int64_t kNamed = 5;
  int64_t count = 0;
  for (const TokenCount& token : unknown) count += token.count;
  if (static_cast<double>(count) <= kManyUnknown * static_cast<double>(total)) return;
  keep_commonest(unknown, kNamed);
  std::vector<std::string> names;
  for (const auto& [token, times] : unknown) names.push_back(strf("'{}' ({})", token, times));
  print_note(strf(
      "warning: {} of the {} tokens in {} read as <unk>, most often {}\n"
      "  to fix: train with --set unit=character for a script without spaces, with --lowercase if\n"
      "          only the case differs, or else on more text like this",
      count, total, origin, join(names, ", ")));
}

void UnknownTokens::add(const Tokens& tokens, const Vocabulary& vocabulary) {
  total_ += std::ssize(tokens);
  for (const std::string_view token : tokens) {
    if (!vocabulary.contains(token)) ++counts_[std::string(token)];
  }
}

void UnknownTokens::warn(std::string_view origin) const {
  TokenCounts unknown;
  for (const auto& [token, count] : counts_) unknown.push_back({token, count});
  warn_of_unknown_tokens(std::move(unknown), total_, origin);
}

std::vector<int32_t> encode_prompt(std::string_view prompt, const Tokenizer& tokenizer,
                                   const Vocabulary& vocabulary) {
  const std::string text = tokenizer.fold_case(std::string(prompt));
  std::vector<int32_t> ids{vocabulary.id(kEndOfLine)};
  const Tokens tokens = tokenizer.split_prompt(text);
  for (const std::string_view token : tokens) {
    if (!vocabulary.contains(token)) {
      print_note(strf("'{}' is not in the vocabulary, and reads as <unk>", token));
    }
    ids.push_back(vocabulary.id(token));
  }
  if (2 * vocabulary.encode(tokens).unknown > std::ssize(tokens)) {
    UnknownTokens unknown;
    unknown.add(tokens, vocabulary);
    unknown.warn("the prompt");
  }
  return ids;
}

}  // namespace lmc
