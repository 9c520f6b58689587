#include "tools/training/tasks/classify/classify_task.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <iterator>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "runtime/text/digest.h"
#include "support/bytes.h"
#include "support/error.h"
#include "tools/common/console.h"
#include "tools/compiling/model/unused_options.h"
#include "tools/training/tasks/classify/classifier.h"
#include "tools/training/tasks/reading_options.h"
#include "tools/training/text/prompts.h"

namespace lmc {
namespace {

using Example = Classifier::Example;

/// A file's texts, in groups that a split keeps whole.
struct Texts {
  int64_t size() const { return std::ssize(starts) - 1; }

  std::vector<LabelledText> all;
  std::vector<size_t> starts;  ///< of each group, and the end of the last
};

std::span<const LabelledText> texts_of(const Part<Texts>& part) {
  const size_t begin = part.file->starts[part.begin];
  return std::span(part.file->all).subspan(begin, part.file->starts[part.end] - begin);
}

/// The same for texts that the model cannot tell apart.
std::string spelling(const LabelledText& example, const Tokenizer& tokenizer) {
  const std::string text = tokenizer.fold_case(example.text);
  return tokenizer.spell(tokenizer.split_prompt(text));
}

TextColumns columns_of(const Model& model) {
  return {model.property("label").value_or("auto"), model.property("text").value_or("auto")};
}

/// Files are often sorted by label, so a single one is mixed before it is split. Copies of a text
/// stay together, or the test would be of what the model had trained on.
Texts mixed(std::vector<LabelledText> texts, const Tokenizer& tokenizer, bool groups_copies) {
  std::unordered_map<std::string, size_t> group_of;
  std::vector<std::vector<LabelledText>> groups;
  for (LabelledText& text : texts) {
    const size_t group =
        groups_copies ? group_of.emplace(spelling(text, tokenizer), groups.size()).first->second
                      : groups.size();
    if (group == groups.size()) groups.emplace_back();
    groups[group].push_back(std::move(text));
  }
  Texts result{.starts = {0}};
  for (const int64_t group : shuffled(0, std::ssize(groups), 0)) {
    std::ranges::move(groups[group], std::back_inserter(result.all));
    result.starts.push_back(result.all.size());
  }
  return result;
}

/// "the test part of all.tsv"
std::string name_of(const Part<Texts>& part, Split split) {
  if (part.size() == part.file->size()) return part.path.string();
  return strf("the {} part of {}", split, part.path);
}

/// Separate files are the user's own split, which stands.
void warn_of_copies(const std::array<Part<Texts>, 3>& parts, const Tokenizer& tokenizer) {
  std::unordered_set<std::string> trained;
  for (const LabelledText& text : texts_of(parts[0])) trained.insert(spelling(text, tokenizer));
  for (const Split split : {Split::kValid, Split::kTest}) {
    const Part<Texts>& part = parts.at(static_cast<size_t>(split));
    const int64_t copies = std::ranges::count_if(texts_of(part), [&](const LabelledText& text) {
      return trained.contains(spelling(text, tokenizer));
    });
    if (copies == 0) continue;
    print_note(
        strf("warning: training has copies of {} of the {} in {}, which flatters its figures",
             copies, counted(std::ssize(texts_of(part)), "text"), name_of(part, split)));
  }
}

/// A title, a header or a slip of the pen would otherwise become a label unnoticed.
void warn_of_a_lone_label(const std::array<Part<Texts>, 3>& parts) {
  std::map<std::string, int64_t> counts;
  for (const Part<Texts>& part : parts) {
    for (const LabelledText& text : texts_of(part)) ++counts[text.label];
  }
  for (const Part<Texts>& part : parts) {
    for (const LabelledText& text : texts_of(part)) {
      if (counts[text.label] > 1) continue;
      return print_note(strf("warning: {}:{}: no other line has the label '{}'", part.path,
                             text.line, text.label));
    }
  }
}

std::string list_labels(const std::array<Part<Texts>, 3>& parts) {
  std::map<std::string, int64_t> in_training;
  for (const Part<Texts>& part : parts) {
    for (const LabelledText& text : texts_of(part))
      in_training[text.label] += &part == parts.data() ? 1 : 0;
  }
  if (in_training.size() < 2) {
    throw Error("{} has only the label '{}', and a classifier needs two", parts[0].path,
                in_training.begin()->first);
  }
  const auto seen = std::ranges::count_if(in_training, [](const auto& x) { return x.second > 0; });
  if (seen > 2 && seen == std::ssize(texts_of(parts[0]))) {
    throw Error(
        "no label occurs twice in {}: with no header, the label must come first\n"
        "  to fix: choose the columns by name or by number, as in --set label=2 --set text=1",
        parts[0].path);
  }
  std::vector<std::string> labels;
  for (const auto& [label, count] : in_training) labels.push_back(label);
  std::ranges::stable_sort(labels, std::greater(), [&](const auto& x) { return in_training[x]; });
  return join(labels, "\n");
}

Vocabulary learn_vocabulary(const Part<Texts>& part, const Tokenizer& tokenizer,
                            const RunFlags& flags) {
  std::map<std::string, int64_t> counts;
  for (const LabelledText& example : texts_of(part)) {
    const std::string text = tokenizer.fold_case(example.text);
    for (const std::string_view token : tokenizer.split_prompt(text)) ++counts[std::string(token)];
  }
  TokenCounts tokens;
  for (const auto& [token, count] : counts) tokens.push_back({token, count});
  return Vocabulary::within({flags.max_vocab, flags.min_count}, std::move(tokens));
}

class ClassifyTask : public ExampleTask {
 public:
  ClassifyTask(Classifier classifier, const std::array<Part<Texts>, 3>& parts)
      : classifier_(std::move(classifier)) {
    for (size_t i = 0; i < parts.size(); ++i) {
      paths_.at(i) = parts.at(i).path;
      examples_.at(i) = classifier_.encode(texts_of(parts.at(i)), paths_.at(i).string(),
                                           name_of(parts.at(i), static_cast<Split>(i)));
    }
  }

  Entries entries() const override { return {"forward"}; }

  std::string describe_data() const override {
    return strf("{} texts, with {} labels and a vocabulary of {}", examples_[0].size(),
                classifier_.labels().size(), classifier_.vocabulary_size());
  }

  DataSource source(Split split) const override {
    Digest digest;
    for (const auto& [ids, label] : examples_.at(static_cast<size_t>(split))) {
      digest.add(strf("{} {} ", label, ids.size())).add(bytes_of(ids));
    }
    return {paths_.at(static_cast<size_t>(split)), digest.value()};
  }

  Figures measure(Session& session, Split split) override {
    return classifier_.measure(session, examples_.at(static_cast<size_t>(split)));
  }

 private:
  Examples training_examples() const override {
    return {0, std::ssize(examples_[0]), classifier_.batch()};
  }

  void write_examples(Session& session, std::span<const int64_t> examples) override {
    classifier_.write_texts(session, examples_[0], examples);
    std::vector<int32_t> labels;
    for (const int64_t example : examples) labels.push_back(examples_[0][example].label);
    session.write("labels", labels);
  }

  Classifier classifier_;
  std::array<std::filesystem::path, 3> paths_;
  std::array<std::vector<Example>, 3> examples_;
};

void print_labels(const std::vector<std::string>& labels, std::span<const double> scores,
                  const PredictFlags& flags) {
  if (std::ranges::any_of(scores, [](double x) { return std::isnan(x); })) {
    throw Error("the probabilities are NaN: the weights hold NaN or huge values");
  }
  const std::vector<int32_t> order =
      likeliest(scores, flags.top.value_or(flags.json ? kUsualTop : 1));
  if (!flags.json) {
    std::vector<std::string> pairs;
    for (const int32_t id : order)
      pairs.push_back(strf("{}\t{:.4f}", labels[id], std::exp(scores[id])));
    return print_result(join(pairs, "\t"));
  }
  std::vector<JsonObject> top;
  for (const int32_t id : order) {
    top.emplace_back().add("label", labels[id]).add("probability", std::exp(scores[id]));
  }
  print_result(to_string(JsonObject().add("label", labels[order[0]]).add("top", top)));
}

}  // namespace

std::unique_ptr<Task> open_classify_task(Model& model, const RunFlags& flags) {
  const Tokenizer tokenizer = model.tokenizer(flags);
  const auto parts = read_parts<Texts>(flags, [&](const std::filesystem::path& path) {
    if (began_in_format_1(model))
      return mixed(read_tabbed_texts(path), tokenizer, /*groups_copies=*/false);
    return mixed(read_labelled_texts(path, columns_of(model)), tokenizer, /*groups_copies=*/true);
  });
  if (std::ranges::any_of(parts, [](const Part<Texts>& part) { return part.size() == 0; })) {
    throw Error(
        "{} has too few examples with different texts to split into train, valid and test\n"
        "  to fix: give more, and mind that with no header the label must come first",
        flags.data);
  }
  if (!model.property(kLabelsProperty)) {
    model.module->properties[kLabelsProperty] = list_labels(parts);
    warn_of_a_lone_label(parts);
  }
  warn_of_copies(parts, tokenizer);
  if (model.vocabulary) {
    model.learn_vocabulary(flags);  // which refuses limits on a new one
  } else {
    model.vocabulary = learn_vocabulary(parts[0], tokenizer, flags);
    model.vocabulary_origin = strf("the vocabulary of {}", parts[0].path);
  }
  return std::make_unique<ClassifyTask>(Classifier(model, flags), parts);
}

void eval_classifier(Model model, const EvalFlags& flags, Caller& caller) {
  require_one_file(flags, caller.world());
  require_trained(model, kLabelsProperty);
  const Classifier classifier(model, flags);
  const std::filesystem::path path = file_to_read(flags, flags.text);
  Texts texts = mixed(read_labelled_texts(path, columns_of(model)), model.tokenizer(flags),
                      !began_in_format_1(model));
  const Part<Texts> part = part_to_evaluate(whole_file(std::move(texts), path), flags);
  const std::vector<Example> examples =
      classifier.encode(texts_of(part), path.string(), name_of(part, Split::kTest));
  Session session(std::move(model), flags, {"forward"}, caller);
  print_figures(classifier.measure(session, examples), std::ssize(examples), caller.world(),
                flags.json);
}

void predict_classifier(Model model, const PredictFlags& flags, Caller& caller) {
  refuse_second_source(flags);
  const bool has_table = !flags.data.empty() || !flags.test.empty();
  refuse_unused(flags, {"--split"}, "predict labels every text that it is given");
  if (!has_table) refuse_unused(flags, {"--set"}, "only a file given as --data has columns");
  require_trained(model, kLabelsProperty);
  const Classifier classifier(model, flags);
  const Tokenizer tokenizer = model.tokenizer(flags);
  const std::string origin = has_table ? file_to_read(flags, flags.text).string() : "the input";
  const std::vector<std::string> rows =
      has_table ? read_texts(origin, columns_of(model)) : std::vector<std::string>();
  Session session(std::move(model), flags, {"forward"}, caller);
  const auto answer = [&](std::span<const std::string_view> texts) {
    classifier.classify(session, classifier.encode(texts, origin),
                        [&](const Example&, std::span<const double> scores) {
                          print_labels(classifier.labels(), scores, flags);
                        });
  };
  if (has_table) return answer(std::vector<std::string_view>(rows.begin(), rows.end()));
  answer_prompts(flags, tokenizer, "Type a text to see its label.", answer);
}

}  // namespace lmc
