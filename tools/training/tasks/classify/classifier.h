#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tools/training/tables/labelled_texts.h"
#include "tools/training/tasks/task.h"

namespace lmc {

/// One a line, the commonest in training first.
inline constexpr const char* kLabelsProperty = "labels";

/// Turns texts into the model's inputs, and its outputs into labels.
class Classifier {
 public:
  struct Example {
    std::vector<int32_t> ids;
    int32_t label = 0;
  };

  /// The model has its labels. This gives it its dimensions.
  Classifier(Model& model, const RunFlags& flags);

  const std::vector<std::string>& labels() const { return labels_; }
  int64_t vocabulary_size() const { return vocabulary_.size(); }
  int64_t batch() const { return batch_; }

  /// An empty text is <eos> alone. Warns of texts that are too long, or full of unknown tokens.
  std::vector<Example> encode(std::span<const std::string_view> texts,
                              std::string_view origin) const;
  /// The same with their labels. `part` names these texts, which are from the file `origin`.
  std::vector<Example> encode(std::span<const LabelledText> texts, std::string_view origin,
                              std::string_view part) const;

  void write_texts(Session& session, std::span<const Example> all,
                   std::span<const int64_t> chosen) const;
  /// Calls `take` with each example and the log-probabilities of its labels.
  void classify(Session& session, std::span<const Example> all,
                const std::function<void(const Example&, std::span<const double>)>& take) const;
  Figures measure(Session& session, std::span<const Example> examples) const;

 private:
  void warn_of_long_texts(std::span<const Example> examples, std::string_view origin) const;

  Tokenizer tokenizer_;
  Vocabulary vocabulary_;
  std::vector<std::string> labels_;
  std::map<std::string, int32_t> label_ids_;
  int64_t steps_ = 0;
  int64_t batch_ = 0;
};

}  // namespace lmc
