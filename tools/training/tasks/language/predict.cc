#include <algorithm>
#include <cmath>
#include <span>

#include "support/error.h"
#include "tools/common/console.h"
#include "tools/training/tasks/language/language_task.h"
#include "tools/training/text/prompts.h"
#include "tools/training/text/text_source.h"
#include "tools/training/text/trained_model.h"
#include "tools/training/text/unknown_tokens.h"

namespace lmc {
namespace {

/// The probability of each token after the prompt, from a cleared state.
std::vector<double> next_token_probabilities(Session& session, const std::vector<int32_t>& prompt) {
  const lmc_tensor_info& input = session.tensor("predict.token");
  if (input.bytes != sizeof(int32_t)) throw Error("'predict.token' must hold one i32");
  session.reset_state("predict.");
  for (const int32_t& id : prompt) {
    session.write_tokens(input, &id);
    session.run("predict");
  }
  std::vector<double> probabilities = session.read("predict.probabilities");
  if (std::ranges::any_of(probabilities, [](double p) { return std::isnan(p); })) {
    throw Error("the probabilities are NaN: the weights hold NaN or huge values");
  }
  return probabilities;
}

std::string_view visible(std::string_view token) {
  if (token == " ") return "<space>";
  return token == "\t" ? "<tab>" : token;
}

void print_top(const std::vector<double>& probabilities, const Vocabulary& vocabulary,
               const PredictFlags& flags) {
  std::vector<JsonObject> top;
  std::vector<std::string> lines;
  for (const int32_t id : likeliest(probabilities, flags.top.value_or(kUsualTop))) {
    const std::string& token = vocabulary.token(id);
    top.emplace_back().add("token", token).add("probability", probabilities[id]);
    lines.push_back(strf("{:6.2f}%  {}", 100 * probabilities[id], visible(token)));
  }
  print_result(flags.json ? to_string(JsonObject().add("top", top)) : join(lines, "\n"));
}

}  // namespace

void predict_language_model(Model model, const PredictFlags& flags, Caller& caller) {
  PredictFlags source = flags;
  source.text = file_of_lines(model, flags, flags.text);
  require_trained_language_model(model, flags);
  const Tokenizer tokenizer = model.tokenizer(flags);
  const Vocabulary vocabulary = *std::move(model.vocabulary);
  Session session(std::move(model), flags, {"predict"}, caller);
  const auto answer = [&](std::span<const std::string_view> prompts) {
    for (const std::string_view prompt : prompts) {
      print_top(next_token_probabilities(session, encode_prompt(prompt, tokenizer, vocabulary)),
                vocabulary, flags);
    }
  };
  answer_prompts(source, tokenizer, "Type the start of a line to see what may come next.", answer);
}

}  // namespace lmc
