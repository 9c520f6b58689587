#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <optional>
#include <random>

#include "runtime/text/text_file.h"
#include "tools/command_line/run_tool.h"
#include "tools/common/stopwatch.h"
#include "tools/compiling/model/unused_options.h"
#include "tools/compiling/plan/shape_inputs.h"
#include "tools/training/decoding/scorer.h"
#include "tools/training/session/flags.h"
#include "tools/training/session/input_file.h"
#include "tools/training/session/session.h"

namespace lmc {
namespace {

constexpr std::array kLanguageEntries{"train_step", "validate", "evaluate", "predict", "score"};
constexpr int kTimedBatches = 5;
constexpr int64_t kDistinctWindows = 64;
/// Random tokens teach nothing, so the weights should stay near where they start.
constexpr double kLearningRate = 0.01;

/// One entry point, called again and again on the inputs that the session holds.
class Workload {
 public:
  Workload(Session& session, std::string entry) : session_(session), entry_(std::move(entry)) {}
  virtual ~Workload() = default;

  const std::string& entry() const { return entry_; }
  virtual std::optional<int64_t> words_per_call() const { return std::nullopt; }
  virtual void check_result() {}

  double seconds_for(int64_t calls) {
    check(lmc_wait(session_.instance()));
    const Stopwatch clock;
    for (int64_t i = 0; i < calls; ++i, ++calls_) {
      call();
    }
    check(lmc_wait(session_.instance()));
    return clock.seconds();
  }

 protected:
  virtual void call() { session_.run(entry_.c_str()); }

  Session& session_;
  std::string entry_;
  int64_t calls_ = 0;
};

/// A language model's entry point, called as `train`, `eval` or `predict` does, on random tokens.
class TokenWorkload : public Workload {
 public:
  TokenWorkload(Session& session, const std::string& entry, int64_t vocab)
      : Workload(session, entry), tokens_(session.tensor(input_name().c_str())) {
    std::mt19937 generator;
    std::uniform_int_distribution<int32_t> draw(0, static_cast<int32_t>(vocab - 1));
    ids_.resize(kDistinctWindows * window_size());
    std::ranges::generate(ids_, [&] { return draw(generator); });
    if (trains()) {
      session.write_scalar("learning_rate", kLearningRate);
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
    const std::string name =
        predicts() ? "predict.probabilities" : strf("{}.loss_sum", trains() ? "train" : entry_);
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
  std::string input_name() const {
    return trains() ? "tokens" : entry_ + (predicts() ? ".token" : ".tokens");
  }

  const lmc_tensor_info& tokens_;
  std::vector<int32_t> ids_;
};

/// Scoring all the lines of a text, from their ids on the host to their scores on the host.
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

/// The first call sets things up, and finding a batch that is long enough to time is the warm-up.
int64_t calls_per_batch(Workload& workload, double least_seconds) {
  workload.seconds_for(1);
  int64_t calls = 1;
  while (workload.seconds_for(calls) < least_seconds) calls *= 2;
  return calls;
}

double median_seconds_per_call(Workload& workload, int64_t calls) {
  std::array<double, kTimedBatches> seconds{};
  std::ranges::generate(seconds, [&] { return workload.seconds_for(calls); });
  std::ranges::sort(seconds);
  return seconds[kTimedBatches / 2] / static_cast<double>(calls);
}

using Profile = std::vector<std::pair<std::string, double>>;

Profile profile_commands(Session& session, const std::string& entry, int64_t repeats) {
  constexpr int64_t kMostRepeats = 20;
  Profile profile;
  const auto add = [](void* context, const char* label, double microseconds) {
    static_cast<Profile*>(context)->emplace_back(label, microseconds);
  };
  check(lmc_profile(session.instance(), entry.c_str(),
                    static_cast<int32_t>(std::min(repeats, kMostRepeats)), add, &profile));
  return profile;
}

void print_profile(const Profile& profile) {
  double total = 0;
  for (const auto& [label, microseconds] : profile) total += microseconds;
  print_result(strf("{:>10} {:>6}  command", "us", "share"));
  for (const auto& [label, microseconds] : profile) {
    print_result(strf("{:10.1f} {:5.1f}%  {}", microseconds, 100 * microseconds / total, label));
  }
  print_result(strf("{:10.1f} {:6}  in all, one command at a time", total, ""));
}

void time_entry(Session& session, Workload& workload, const BenchFlags& flags) {
  const int64_t calls = calls_per_batch(workload, static_cast<double>(flags.min_ms) / 1e3);
  const double seconds = median_seconds_per_call(workload, calls);
  workload.check_result();
  const std::string& entry = workload.entry();
  if (flags.profile) print_profile(profile_commands(session, entry, calls));

  const std::optional<int64_t> words = workload.words_per_call();
  const double words_per_second = static_cast<double>(words.value_or(0)) / seconds;
  const std::string label = flags.more_models.empty() ? entry : flags.model + " " + entry;
  if (flags.json) {
    JsonObject result;
    result.add("step_ms", 1e3 * seconds);
    if (words) result.add("words_per_second", words_per_second);
    session.describe(result);
    result.add("entry", entry).add("arena_bytes", lmc_plan_arena_bytes(&session.plan()));
    print_result(to_string(result.add("model", flags.model)));
  } else if (words) {
    print_result(
        strf("{}: {:.3f} ms a step, {:.0f} words/s", label, 1e3 * seconds, words_per_second));
  } else {
    print_result(strf("{}: {:.2f} us a call", label, 1e6 * seconds));
  }
}

void bench_scoring(Model model, const BenchFlags& flags, std::unique_ptr<Session>& session) {
  // Without a vocabulary of its own, the model takes that of the text, as far as it has room.
  const Tokenizer tokenizer = model.tokenizer(flags);
  const Vocabulary vocabulary =
      model.vocabulary ? *model.vocabulary
                       : Vocabulary::within({.max_size = model.dimension("vocab")},
                                            read_passage(flags.text, tokenizer).count_tokens());
  const std::string text = tokenizer.fold_case(read_text(flags.text));
  Lines lines(vocabulary);
  for (const std::string_view line : split_lines(text)) lines.add(tokenizer.split_prompt(line));
  if (lines.size() == 0) throw Error("{} has no lines to score", flags.text);
  widen_scoring_for_gpu(model, flags);
  session = std::make_unique<Session>(std::move(model), flags, Entries{"score"});
  ScoreWorkload workload(*session, lines);
  time_entry(*session, workload, flags);
}

void bench_language_model(Model model, const BenchFlags& flags, std::unique_ptr<Session>& session) {
  const std::string entry = flags.entry.value_or("train_step");
  if (std::ranges::count(kLanguageEntries, entry) == 0) {
    throw UsageError("--entry: for a language model, expected one of {}, not '{}'",
                     join(kLanguageEntries, ", "), entry);
  }
  if (!flags.inputs.empty()) {
    throw UsageError("--inputs: {} is a language model, which runs on random tokens", flags.model);
  }
  settle_dimensions(model, flags);
  if ((entry == "score") == flags.text.empty()) {
    throw UsageError("--entry score and --text FILE go together");
  }
  if (entry == "score") return bench_scoring(std::move(model), flags, session);
  const int64_t vocab = model.dimension("vocab");
  const bool part_of_training = !model.plan && (entry == "train_step" || entry == "validate");
  // The set that `train` compiles, so that both run the same step.
  const Entries entries =
      part_of_training ? training_entries(model, {"validate", "evaluate"}) : Entries{entry};
  session = std::make_unique<Session>(std::move(model), flags, entries);
  TokenWorkload workload(*session, entry, vocab);
  time_entry(*session, workload, flags);
}

void bench_graph(Model model, const BenchFlags& flags, std::unique_ptr<Session>& session) {
  refuse_unused(flags, {"--text"}, strf("{} is not a language model", flags.model));
  const Signature signature = Signature::of(model, flags.entry);
  std::optional<InputFile> inputs;
  if (flags.inputs.empty()) {
    settle_dimensions(model, flags);
  } else {
    inputs.emplace(flags.inputs, signature).settle(model, flags);
  }
  session = std::make_unique<Session>(std::move(model), flags, Entries{signature.entry});
  if (inputs) {
    inputs->write_to(*session);
  } else {
    write_shape_inputs(session->instance(), session->plan(), signature.entry);
  }
  Workload workload(*session, signature.entry);
  time_entry(*session, workload, flags);
}

}  // namespace

void bench(const BenchFlags& flags) {
  std::vector<std::string> paths = flags.more_models;
  paths.insert(paths.begin(), flags.model);

  // Each session lasts until the next one exists, so that the GPU's context starts only once.
  std::unique_ptr<Session> session;
  for (const std::string& path : paths) {
    BenchFlags own = flags;
    own.model = path;
    Model model = Model::open(own);
    refuse_unused_data(model, own, {"--blank-lines"});
    if (own.text.empty()) refuse_unused_data(model, own, {"--lowercase"});
    model.learn_vocabulary(own);
    if (is_language_model(model)) {
      bench_language_model(std::move(model), own, session);
    } else {
      bench_graph(std::move(model), own, session);
    }
  }
}

}  // namespace lmc
