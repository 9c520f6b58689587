#include "tools/training/text/prompts.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <iostream>
#include <numeric>
#include <string>

#include "runtime/text/text_file.h"
#include "runtime/text/text_reader.h"
#include "support/format.h"
#include "tools/common/console.h"

namespace lmc {

void answer_prompts(const PredictFlags& flags, const Tokenizer& tokenizer, std::string_view hint,
                    const std::function<void(std::span<const std::string_view>)>& answer) {
  if (flags.prompt) {
    const std::string prompt = decode_text(*flags.prompt, "the prompt");
    return answer(std::array{std::string_view(prompt)});
  }
  const bool person = flags.text.empty() && isatty(STDIN_FILENO) != 0;
  if (person) print_note(strf("{} Ctrl-D ends.", hint));
  for (TextReader input(flags.text.empty() ? "-" : flags.text, tokenizer);;) {
    if (person) std::cerr << "> ";
    const std::string text = input.next_lines();
    if (text.empty()) break;
    answer(split_lines(text));
  }
  if (person) print_note("");
}

std::vector<int32_t> likeliest(std::span<const double> scores, int64_t count) {
  std::vector<int32_t> ids(scores.size());
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::stable_sort(ids, std::greater<>(), [&](int32_t id) { return scores[id]; });
  ids.resize(std::min(count, std::ssize(ids)));
  return ids;
}

}  // namespace lmc
