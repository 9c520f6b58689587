#include <algorithm>
#include <array>
#include <memory>
#include <optional>

#include "runtime/text/text_file.h"
#include "tools/common/console.h"
#include "tools/common/failures.h"
#include "tools/compiling/model/kinds/language_model.h"
#include "tools/compiling/model/unused_options.h"
#include "tools/compiling/plan/shape_inputs.h"
#include "tools/lmrun/commands.h"
#include "tools/training/decoding/scorer.h"
#include "tools/training/session/input_file.h"
#include "tools/training/session/session.h"
#include "tools/training/timing/language_workloads.h"

namespace lmc {
namespace {

constexpr std::array kLanguageEntries{"train_step", "validate", "evaluate", "predict", "score"};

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
    session.placement().add_to(result);
    result.add("entry", entry).add("arena_bytes", lmc_plan_arena_bytes(&session.plan()));
    print_result(to_string(result.add("model", flags.model)));
  } else if (words) {
    print_result(
        strf("{}: {:.3f} ms a step, {:.0f} words/s", label, 1e3 * seconds, words_per_second));
  } else {
    print_result(strf("{}: {:.2f} us a call", label, 1e6 * seconds));
  }
}

void bench_scoring(Model model, const BenchFlags& flags, Caller& caller,
                   std::unique_ptr<Session>& session) {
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
  session = std::make_unique<Session>(std::move(model), flags, Entries{"score"}, caller);
  time_entry(*session, *score_workload(*session, lines), flags);
}

void bench_language_model(Model model, const BenchFlags& flags, Caller& caller,
                          std::unique_ptr<Session>& session) {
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
  if (entry == "score") return bench_scoring(std::move(model), flags, caller, session);
  const int64_t vocab = model.dimension("vocab");
  const bool part_of_training = !model.plan && (entry == "train_step" || entry == "validate");
  // The set that `train` compiles, so that both run the same step.
  const Entries entries =
      part_of_training ? training_entries(model, {"validate", "evaluate"}) : Entries{entry};
  session = std::make_unique<Session>(std::move(model), flags, entries, caller);
  time_entry(*session, *token_workload(*session, entry, vocab), flags);
}

void bench_graph(Model model, const BenchFlags& flags, Caller& caller,
                 std::unique_ptr<Session>& session) {
  refuse_unused(flags, {"--text"}, strf("{} is not a language model", flags.model));
  const Signature signature = Signature::of(model, flags.entry);
  std::optional<InputFile> inputs;
  if (flags.inputs.empty()) {
    settle_dimensions(model, flags);
  } else {
    inputs.emplace(flags.inputs, signature).settle(model, flags);
  }
  session = std::make_unique<Session>(std::move(model), flags, Entries{signature.entry}, caller);
  if (inputs) {
    inputs->write_to(*session);
  } else {
    write_shape_inputs(session->instance(), session->plan(), signature.entry);
  }
  Workload workload(*session, signature.entry);
  time_entry(*session, workload, flags);
}

}  // namespace

void bench(const BenchFlags& flags, Caller& caller) {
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
      bench_language_model(std::move(model), own, caller, session);
    } else {
      bench_graph(std::move(model), own, caller, session);
    }
  }
}

}  // namespace lmc
