#include <cmath>

#include "tools/common/console.h"
#include "tools/common/failures.h"
#include "tools/training/session/flags.h"
#include "tools/training/session/session.h"
#include "tools/training/tasks/language/language_task.h"
#include "tools/training/text/text_source.h"
#include "tools/training/text/token_stream.h"
#include "tools/training/text/trained_model.h"

namespace lmc {

void eval_language_model(Model model, const EvalFlags& flags, Caller& caller) {
  const std::string path = file_of_text(model, flags, flags.text);
  if (path.empty()) throw UsageError("--text is required");
  require_trained_language_model(model, flags);
  const Tokenizer tokenizer = model.tokenizer(flags);
  const bool is_share = flags.text.empty() && flags.split;
  const TokenStream text(
      is_share ? DataTexts(flags, tokenizer).read(Split::kTest) : read_passage(path, tokenizer),
      *model.vocabulary);
  text.require(1, 1, "evaluation");
  if (!caller.world().is_alone())
    caller.world().require_same(std::to_string(text.checksum()), "data");
  Session session(std::move(model), flags, {"evaluate"}, caller);
  const double perplexity = measure_perplexity(session, "evaluate", text);
  if (!std::isfinite(perplexity)) {
    throw Error("the perplexity is not finite: the weights hold NaN or huge values");
  }

  const int64_t tokens = text.size() - 1;
  if (flags.json) {
    JsonObject result;
    result.add("perplexity", perplexity).add("tokens", tokens).add("unknown", text.unknown());
    if (!caller.world().is_alone()) result.add("ranks", caller.world().self().ranks);
    print_result(to_string(result));
  } else {
    print_result(
        strf("perplexity {:.2f} over {} tokens, {} unknown", perplexity, tokens, text.unknown()));
  }
}

}  // namespace lmc
