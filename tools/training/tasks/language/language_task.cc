#include "tools/training/tasks/language/language_task.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <optional>
#include <string>
#include <vector>

#include "runtime/core/random.h"
#include "tools/compiling/model/properties.h"
#include "tools/training/text/token_stream.h"

namespace lmc {
namespace {

constexpr double kShareOfHalfWindows = 0.05;
constexpr int64_t kShortestWindow = 5;

struct Corpus {
  TokenStream train;
  TokenStream valid;
  TokenStream test;
};

/// Also gives the model its vocabulary and dimensions, which the text must be long enough for.
Corpus read_corpus(Model& model, const RunFlags& flags) {
  DataTexts texts(flags, model.tokenizer(flags));
  const Passage train = texts.read(Split::kTrain);
  model.learn_vocabulary(train, flags);
  Corpus corpus{.train = {train, *model.vocabulary},
                .valid = {texts.read(Split::kValid), *model.vocabulary},
                .test = {texts.read(Split::kTest), *model.vocabulary}};

  // A run saves its model, which must not keep what --scan does to the dimensions of decoding.
  RunFlags lasting = flags;
  if (!model.plan) lasting.scan.reset();
  settle_dimensions(model, lasting);
  const int64_t steps = model.dimension("steps");
  const int64_t batch = model.dimension("batch");
  corpus.train.require(steps, batch, strf("training with batch {} and {} steps", batch, steps));
  corpus.valid.require(1, batch, strf("validating with batch {}", batch));
  corpus.test.require(1, 1, "the test");
  return corpus;
}

/// Normal around `usual`, or now and then around half of it, so that no word always starts a
/// window.
double draw_length(uint64_t key, double usual, double deviation) {
  const auto uniform = [key](uint64_t index) {
    return static_cast<double>(runtime::random_bits(key, index) >> 11) * 0x1p-53;
  };
  const double normal =
      std::sqrt(-2 * std::log(1 - uniform(0))) * std::cos(2 * std::numbers::pi * uniform(1));
  return (uniform(2) < kShareOfHalfWindows ? usual / 2 : usual) + deviation * normal;
}

class LanguageTask : public Task {
 public:
  LanguageTask(Model& model, const RunFlags& flags)
      : corpus_(read_corpus(model, flags)),
        vocabulary_size_(model.vocabulary->size()),
        steps_(model.dimension("steps")),
        deviation_(number_property(model, "steps_deviation", 0.0)) {}

  Entries entries() const override { return {"validate", "evaluate"}; }
  std::string_view items() const override { return "words"; }

  std::string describe_data() const override {
    return strf("{} tokens, with a vocabulary of {}", corpus_.train.size(), vocabulary_size_);
  }

  DataSource source(Split split) const override {
    const TokenStream& text =
        *std::array{&corpus_.train, &corpus_.valid, &corpus_.test}.at(static_cast<size_t>(split));
    return {text.name(), text.checksum()};
  }

  Figures describe_loss(double loss) const override {
    return {{"loss", loss}, {"perplexity", std::exp(loss)}};
  }

  int64_t plan_epoch(const Session& session, uint64_t key) override {
    if (!windows_) windows_.emplace(corpus_.train, session.tensor("tokens"));
    if (deviation_ == 0) return windows_->length() / windows_->steps();
    const int64_t longest = windows_->steps();
    starts_ = {0};
    while (starts_.back() < windows_->length()) {
      const double drawn = draw_length(runtime::random_bits(key, starts_.size()),
                                       static_cast<double>(steps_), deviation_);
      const int64_t length =
          std::clamp<int64_t>(std::llround(drawn), std::min(kShortestWindow, steps_), longest);
      starts_.push_back(std::min(starts_.back() + length, windows_->length()));
    }
    return std::ssize(starts_) - 1;
  }

  Batch write_batch(Session& session, int64_t index) override {
    if (deviation_ == 0) {
      windows_->write(session, index);
      return {.items = windows_->steps() * windows_->batch()};
    }
    const int64_t length = starts_[index + 1] - starts_[index];
    windows_->write_from(session, starts_[index]);
    session.write_scalar("train.length", length);
    // The loss is a mean, so without this a short window's words would count for more.
    return {.items = length * windows_->batch(),
            .rate_scale = static_cast<double>(length) / static_cast<double>(steps_)};
  }

  Figures measure(Session& session, Split split) override {
    const double perplexity = split == Split::kValid
                                  ? measure_perplexity(session, "validate", corpus_.valid)
                                  : measure_perplexity(session, "evaluate", corpus_.test);
    return {{"loss", std::log(perplexity)}, {"perplexity", perplexity}};
  }

 private:
  Corpus corpus_;
  int64_t vocabulary_size_;
  int64_t steps_;
  double deviation_;
  std::optional<Windows> windows_;
  std::vector<int64_t> starts_;  // of each window that varies, and then the end of the last
};

}  // namespace

std::unique_ptr<Task> open_language_task(Model& model, const RunFlags& flags) {
  return std::make_unique<LanguageTask>(model, flags);
}

}  // namespace lmc
