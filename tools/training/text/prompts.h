// What `lmrun predict` does alike for every model of text.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/text/tokenizer.h"
#include "tools/training/session/flags.h"

namespace lmc {

inline constexpr int64_t kUsualTop = 10;

/// Gives `answer` the --prompt, or else the lines of --text or standard input as they arrive.
/// `hint` is for a person at a terminal.
void answer_prompts(const PredictFlags& flags, const Tokenizer& tokenizer, std::string_view hint,
                    const std::function<void(std::span<const std::string_view>)>& answer);

/// The places of the `count` highest scores, the highest first. Of equals, the lower comes first.
std::vector<int32_t> likeliest(std::span<const double> scores, int64_t count);

}  // namespace lmc
