#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/text/text_file.h"
#include "runtime/text/text_reader.h"
#include "support/error.h"
#include "tools/common/console.h"
#include "tools/lmrun/commands.h"
#include "tools/training/decoding/scorer.h"
#include "tools/training/text/text_source.h"
#include "tools/training/text/trained_model.h"
#include "tools/training/text/unknown_tokens.h"

namespace lmc {
namespace {

struct ScoredLine {
  std::string_view id;
  int64_t unknown = 0;
  std::span<const int32_t> tokens;  ///< with the closing <eos>
  std::span<const double> log_probabilities;

  double total() const {
    return std::accumulate(log_probabilities.begin(), log_probabilities.end(), 0.0);
  }
};

/// Removes what comes before the line's first tab or, if it has none, its first word.
std::string_view take_id(std::string_view& line) {
  const char separator = line.find('\t') != std::string_view::npos ? '\t' : ' ';
  if (separator == ' ') line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
  const std::string_view id = line.substr(0, line.find(separator));
  line.remove_prefix(std::min(id.size() + 1, line.size()));
  return id;
}

std::string as_json(const ScoredLine& line, const Vocabulary& vocabulary, const ScoreFlags& flags) {
  JsonObject object;
  if (flags.has_id_column) object.add("id", line.id);
  object.add("log_probability", line.total())
      .add("tokens", std::ssize(line.tokens))
      .add("unknown", line.unknown);
  if (!flags.per_token) return to_string(object);
  std::vector<JsonObject> tokens(line.tokens.size());
  for (size_t i = 0; i < tokens.size(); ++i) {
    tokens[i]
        .add("token", vocabulary.token(line.tokens[i]))
        .add("log_probability", line.log_probabilities[i]);
  }
  return to_string(object.add("per_token", tokens));
}

std::string as_columns(const ScoredLine& line, const ScoreFlags& flags) {
  std::string text = flags.has_id_column ? strf("{}\t", line.id) : "";
  text += strf("{:.6f}\t{}\t{}", line.total(), line.tokens.size(), line.unknown);
  for (size_t i = 0; flags.per_token && i < line.tokens.size(); ++i) {
    text += strf("{}{:.6f}", i == 0 ? '\t' : ' ', line.log_probabilities[i]);
  }
  return text;
}

class TextScorer {
 public:
  TextScorer(Session& session, const Tokenizer& tokenizer, const Vocabulary& vocabulary,
             const ScoreFlags& flags)
      : scorer_(session), tokenizer_(tokenizer), vocabulary_(vocabulary), flags_(flags) {}

  void print_scores(std::string_view block) {
    Lines lines(vocabulary_);
    std::vector<ScoredLine> results;
    for (std::string_view line : split_lines(block)) {
      ScoredLine& result = results.emplace_back();
      if (flags_.has_id_column) result.id = take_id(line);
      const std::string text = tokenizer_.fold_case(std::string(line));
      const Tokens tokens = tokenizer_.split_prompt(text);
      result.unknown = lines.add(tokens);
      tally(tokens, result.unknown);
    }
    const std::vector<double> scores = scorer_.score(lines);
    if (!std::ranges::all_of(scores, [](double x) { return std::isfinite(x); })) {
      throw Error("a score is not finite: the weights hold NaN or huge values");
    }
    std::string output;
    for (int64_t i = 0; ScoredLine & result : results) {
      const auto count = static_cast<size_t>(lines.end(i) - lines.begin(i));
      result.tokens = {&lines.ids()[lines.begin(i) + 1], count};
      result.log_probabilities = {&scores[lines.begin(i++)], count};
      output += flags_.json ? as_json(result, vocabulary_, flags_) : as_columns(result, flags_);
      output += '\n';
    }
    print_result(output);
  }

  void warn(std::string_view origin) const {
    TokenCounts unknown;
    for (const auto& [token, count] : unknown_) unknown.push_back({token, count});
    warn_of_unknown_tokens(std::move(unknown), tallied_, origin);
  }

 private:
  // An endless stream must not fill memory, so the warning goes by its start.
  void tally(const Tokens& tokens, int64_t unknown) {
    constexpr size_t kMostDistinct = 100'000;
    if (unknown_.size() >= kMostDistinct) return;
    tallied_ += std::ssize(tokens) + 1;
    if (unknown == 0) return;
    for (const std::string_view token : tokens) {
      if (!vocabulary_.contains(token)) ++unknown_[std::string(token)];
    }
  }

  Scorer scorer_;
  const Tokenizer& tokenizer_;
  const Vocabulary& vocabulary_;
  const ScoreFlags& flags_;
  std::map<std::string, int64_t> unknown_;
  int64_t tallied_ = 0;
};

}  // namespace

void score(const ScoreFlags& flags, Caller& caller) {
  Model model = Model::open(flags);
  const std::string path = file_of_lines(model, flags, flags.text);
  require_trained_language_model(model, flags);
  widen_scoring_for_gpu(model, flags);
  const Tokenizer tokenizer = model.tokenizer(flags);
  const Vocabulary vocabulary = *model.vocabulary;
  // A launcher gives standard input to the first rank alone.
  World& world = caller.world();
  std::optional<TextReader> reader;
  if (world.is_first()) reader.emplace(path.empty() ? "-" : path, tokenizer);
  const auto next_lines = [&] {
    std::string lines = reader ? reader->next_lines() : "";
    // The input may take any time to come, so only its reader knows that a rank is late.
    world.meet(reader ? "sharing the text" : "");
    return world.broadcast(std::move(lines), "sharing the text");
  };
  Session session(std::move(model), flags, {"score"}, caller);
  TextScorer scorer(session, tokenizer, vocabulary, flags);
  for (std::string block; !(block = next_lines()).empty();) scorer.print_scores(block);
  if (reader) scorer.warn(reader->origin());
}

}  // namespace lmc
