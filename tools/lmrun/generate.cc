#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "runtime/text/text_file.h"
#include "tools/command_line/run_tool.h"
#include "tools/compiling/model/unused_options.h"
#include "tools/training/decoding/beam_search.h"
#include "tools/training/session/flags.h"
#include "tools/training/session/session.h"
#include "tools/training/text/unknown_tokens.h"

namespace lmc {
namespace {

Continuation draw_tokens(Session& session, const std::vector<int32_t>& prompt,
                         const Vocabulary& vocabulary, const GenerateFlags& flags) {
  const lmc_tensor_info& input = session.tensor("predict.token");
  if (input.bytes != sizeof(int32_t)) throw Error("'predict.token' must hold one i32");
  session.write_scalar("sample.temperature", flags.temperature);
  session.write_scalar("sample.top_k", std::min(flags.top_k, vocabulary.size()));
  session.write_scalar("sample.top_p", flags.top_p);
  for (const int32_t& id : prompt) {
    session.write_tokens(input, &id);
    session.run("predict");
  }
  Continuation drawn;
  for (int64_t lines = 0; lines < flags.lines && std::ssize(drawn.ids) < flags.max_tokens;) {
    session.run("sample");
    drawn.ids.push_back(static_cast<int32_t>(session.read_scalar("predict.token")));
    drawn.log_probability += session.read_scalar("sample.log_probability");
    if (std::isnan(drawn.log_probability)) {
      throw Error("the probabilities are NaN: the weights hold NaN or huge values");
    }
    if (drawn.ids.back() == vocabulary.id(kEndOfLine)) ++lines;
    session.run("predict");
  }
  return drawn;
}

}  // namespace

void generate(const GenerateFlags& flags) {
  Model model = Model::open(flags);
  refuse_unused_data(model, flags);
  require_trained_language_model(model, flags);
  if (flags.beam && model.module && model.has_dimension("beams") &&
      !flags.dimensions.contains("beams")) {
    model.module->dimensions.at("beams") = *flags.beam;
  }
  const Tokenizer tokenizer = model.tokenizer(flags);
  const Vocabulary vocabulary = *std::move(model.vocabulary);
  const std::string prompt = decode_text(flags.prompt, "the prompt");
  const std::vector<int32_t> start = encode_prompt(prompt, tokenizer, vocabulary);
  Session session(std::move(model), flags,
                  flags.beam ? Entries{"beam"} : Entries{"predict", "sample"}, flags.seed);
  const Continuation result =
      flags.beam
          ? BeamSearch{*flags.beam, flags.max_tokens, vocabulary.id(kEndOfLine)}.run(session, start)
          : draw_tokens(session, start, vocabulary, flags);

  Tokens tokens = flags.json ? Tokens() : tokenizer.split_prompt(prompt);
  for (const int32_t id : result.ids) tokens.push_back(vocabulary.token(id));
  if (!flags.json) return print_result(tokenizer.spell(tokens));
  JsonObject object;
  object.add("text", tokenizer.spell(tokens))
      .add("tokens", std::ssize(result.ids))
      .add("log_probability", result.log_probability);
  print_result(to_string(object));
}

}  // namespace lmc
