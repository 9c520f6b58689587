#include "tools/training/timing/language_workloads.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "support/error.h"

namespace lmc {
namespace {

constexpr int64_t kDistinctWindows = 64;
/// Random tokens teach nothing, so the weights should stay near where they start.
constexpr double kLearningRate = 0.01;

class TokenWorkload : public Workload {
 public:
  TokenWorkload(Session& session, const std::string& entry, int64_t vocab)
      : Workload(session, entry), tokens_(session.tensor(input_name().c_str())) {
    std::mt19937 generator;
    std::uniform_int_distribution<int32_t> draw(0, static_cast<int32_t>(vocab - 1));
    ids_.resize(kDistinctWindows * window_size());
    std::ranges::generate(ids_, [&] { return draw(generator); });
    if (trains()) {
      session.write_scalar(session.roles().name_of(models::Role::kLearningRate).c_str(),
                           kLearningRate);
      if (lmc_plan_find_tensor(&session.plan(), "train.length") != nullptr) {
        session.write_scalar("train.length", tokens_.shape[0] - 1);
      }
    } else if (!predicts()) {
      session.write_scalar((entry + ".length").c_str(), tokens_.shape[0] - 1);
    }
  }

  std::optional<int64_t> words_per_call() const override {
    return predicts() ? 1 : window_size() - tokens_.shape[1];
  }

  void check_result() override {
    const std::string name = result_name();
    if (!std::ranges::all_of(session_.read(name.c_str()),
                             [](double x) { return std::isfinite(x); })) {
      throw Error("'{}' is not finite after {} calls, so their time means nothing", name, calls_);
    }
  }

 private:
  void call() override {
    session_.write_tokens(tokens_, &ids_[calls_ % kDistinctWindows * window_size()]);
    Workload::call();
  }

  bool trains() const { return entry_ == "train_step"; }
  bool predicts() const { return entry_ == "predict"; }
  int64_t window_size() const { return tokens_.shape[0] * tokens_.shape[1]; }
  std::string result_name() const {
    if (trains()) return session_.roles().name_of(models::Role::kLossSum);
    return predicts() ? "predict.probabilities" : entry_ + ".loss_sum";
  }
  std::string input_name() const {
    return trains() ? "tokens" : entry_ + (predicts() ? ".token" : ".tokens");
  }

  const lmc_tensor_info& tokens_;
  std::vector<int32_t> ids_;
};

class ScoreWorkload : public Workload {
 public:
  ScoreWorkload(Session& session, const Lines& lines)
      : Workload(session, "score"), scorer_(session), lines_(lines) {}

  std::optional<int64_t> words_per_call() const override { return std::ssize(scores_); }

  void check_result() override {
    if (!std::ranges::all_of(scores_, [](double x) { return std::isfinite(x); })) {
      throw Error("a score is not finite, so the time means nothing");
    }
  }

 private:
  void call() override { scores_ = scorer_.score(lines_); }

  Scorer scorer_;
  const Lines& lines_;
  std::vector<double> scores_;
};

}  // namespace

std::unique_ptr<Workload> token_workload(Session& session, const std::string& entry,
                                         int64_t vocab) {
  return std::make_unique<TokenWorkload>(session, entry, vocab);
}

std::unique_ptr<Workload> score_workload(Session& session, const Lines& lines) {
  return std::make_unique<ScoreWorkload>(session, lines);
}

}  // namespace lmc
