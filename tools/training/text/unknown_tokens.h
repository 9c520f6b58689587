#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/text/vocabulary.h"

namespace lmc {

/// If many of a text's `total` tokens are unknown, warns, with the commonest and the cure.
void warn_of_unknown_tokens(TokenCounts unknown, int64_t total, std::string_view origin);

/// Counts them for that warning.
class UnknownTokens {
 public:
  void add(const Tokens& tokens, const Vocabulary& vocabulary);
  void warn(std::string_view origin) const;

 private:
  std::map<std::string, int64_t> counts_;
  int64_t total_ = 0;
};

/// The ids of <eos> and a prompt, with a note for each token that the vocabulary lacks.
std::vector<int32_t> encode_prompt(std::string_view prompt, const Tokenizer& tokenizer,
                                   const Vocabulary& vocabulary);

}  // namespace lmc
