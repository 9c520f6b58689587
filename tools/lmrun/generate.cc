#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "runtime/text/text_file.h"
#include "tools/common/console.h"
#include "tools/compiling/model/unused_options.h"
#include "tools/lmrun/commands.h"
#include "tools/training/decoding/beam_search.h"
#include "tools/training/decoding/sampling.h"
#include "tools/training/session/session.h"
#include "tools/training/text/trained_model.h"
#include "tools/training/text/unknown_tokens.h"

namespace lmc {

void generate(const GenerateFlags& flags, Caller& caller) {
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
                  flags.beam ? Entries{"beam"} : Entries{"predict", "sample"}, caller, flags.seed);
  const Continuation result =
      flags.beam
          ? BeamSearch{*flags.beam, flags.max_tokens, vocabulary.id(kEndOfLine)}.run(session, start)
          : Sampling{flags.lines, flags.max_tokens, flags.temperature, flags.top_k, flags.top_p}
                .run(session, start, vocabulary);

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
