#include "tools/training/tasks/classify/classifier.h"

#include <algorithm>

#include "runtime/text/text_file.h"
#include "support/error.h"
#include "tools/common/console.h"
#include "tools/training/tasks/examples.h"
#include "tools/training/tasks/reading_options.h"
#include "tools/training/text/unknown_tokens.h"

namespace lmc {
namespace {

Vocabulary vocabulary_of(const Model& model) {
  if (model.vocabulary) return *model.vocabulary;
  throw Error("{} has no vocabulary: give --vocab FILE", model.path);
}

}  // namespace

Classifier::Classifier(Model& model, const RunFlags& flags)
    : tokenizer_(model.tokenizer(flags)), vocabulary_(vocabulary_of(model)) {
  const std::string labels = model.property(kLabelsProperty).value_or("");
  for (const std::string_view label : split_lines(labels)) {
    label_ids_.emplace(label, labels_.size());
    // fastText's lines lose their prefix, which a model may have learned from a column.
    if (label.starts_with(kFastTextPrefix))
      label_ids_.emplace(label.substr(kFastTextPrefix.size()), labels_.size());
    labels_.emplace_back(label);
  }
  settle_dimensions(model, with_dimension_of_data(flags, "classes", std::ssize(labels_)));
  steps_ = model.dimension("steps");
  batch_ = model.dimension("batch");
}

std::vector<Classifier::Example> Classifier::encode(std::span<const std::string_view> texts,
                                                    std::string_view origin) const {
  std::vector<Example> examples;
  UnknownTokens unknown;
  for (const std::string_view text : texts) {
    const std::string folded = tokenizer_.fold_case(std::string(text));
    const Tokens tokens = tokenizer_.split_prompt(folded);
    unknown.add(tokens, vocabulary_);
    examples.push_back({vocabulary_.encode(tokens.empty() ? Tokens{kEndOfLine} : tokens).ids});
  }
  unknown.warn(origin);
  warn_of_long_texts(examples, origin);
  return examples;
}

std::vector<Classifier::Example> Classifier::encode(std::span<const LabelledText> texts,
                                                    std::string_view origin,
                                                    std::string_view part) const {
  std::vector<std::string_view> bare;
  for (const auto& [line, label, text] : texts) {
    if (!label_ids_.contains(label)) {
      throw Error("{}:{}: the model has no label '{}': it has {}", origin, line, label,
                  join(labels_, ", "));
    }
    bare.push_back(text);
  }
  std::vector<Example> examples = encode(bare, part);
  for (size_t i = 0; i < texts.size(); ++i) examples[i].label = label_ids_.at(texts[i].label);
  return examples;
}

void Classifier::warn_of_long_texts(std::span<const Example> examples,
                                    std::string_view origin) const {
  const auto cut = std::ranges::count_if(
      examples, [this](const Example& example) { return std::ssize(example.ids) > steps_; });
  if (cut == 0) return;
  print_note(strf("warning: reading only the first {} tokens of {} in {}; --dim steps=N reads more",
                  steps_, counted(cut, "text"), origin));
}

void Classifier::write_texts(Session& session, std::span<const Example> all,
                             std::span<const int64_t> chosen) const {
  std::vector<int32_t> tokens(steps_ * batch_);
  std::vector<int32_t> lengths(batch_);
  for (int64_t row = 0; row < batch_; ++row) {
    const std::vector<int32_t>& ids = all[chosen[row]].ids;
    lengths[row] = static_cast<int32_t>(std::min(std::ssize(ids), steps_));
    for (int64_t step = 0; step < lengths[row]; ++step) tokens[step * batch_ + row] = ids[step];
  }
  session.write("tokens", tokens);
  session.write("lengths", lengths);
}

void Classifier::classify(
    Session& session, std::span<const Example> all,
    const std::function<void(const Example&, std::span<const double>)>& take) const {
  for_each_batch(0, std::ssize(all), batch_, [&](std::span<const int64_t> chosen, int64_t fresh) {
    session.throw_if_interrupted();
    write_texts(session, all, chosen);
    session.run("forward");
    const std::vector<double> scores = session.read("log_probabilities");
    if (scores.size() != chosen.size() * labels_.size()) {
      throw Error("'log_probabilities' must have the shape [batch, classes] in a classifier");
    }
    for (int64_t row = 0; row < fresh; ++row) {
      take(all[chosen[row]], std::span(scores).subspan(row * labels_.size(), labels_.size()));
    }
  });
}

Figures Classifier::measure(Session& session, std::span<const Example> examples) const {
  double loss = 0;
  double right = 0;
  classify(session, examples, [&](const Example& example, std::span<const double> scores) {
    loss -= scores[example.label];
    right += std::ranges::max_element(scores) - scores.begin() == example.label ? 1 : 0;
  });
  const auto count = static_cast<double>(examples.size());
  const auto commonest = static_cast<double>(std::ranges::count(examples, 0, &Example::label));
  return {{"loss", loss / count},
          {"accuracy", right / count},
          {"baseline_accuracy", commonest / count}};
}

}  // namespace lmc
