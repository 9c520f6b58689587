#include <CLI/CLI.hpp>
#include <charconv>
#include <memory>
#include <string>

#include "tools/command_line/run_options.h"
#include "tools/command_line/run_tool.h"
#include "tools/common/failures.h"
#include "tools/lmrun/commands.h"
#include "tools/lmrun/signals.h"
#include "tools/training/session/launch.h"
#include "tools/training/tasks/task_kinds.h"

namespace lmc {
namespace {

template <class Flags>
using Command = void (*)(const Flags&, Caller&);

template <class Flags>
std::pair<CLI::App&, Flags&> add_command(CLI::App& app, const char* name, const char* description,
                                         Command<Flags> run) {
  const auto flags = std::make_shared<Flags>();
  CLI::App& command = *app.add_subcommand(name, description);
  add_run_options(command, *flags);
  command.callback([&command, flags, name, run] {
    flags->given = given_options(command);
    note_separate_copies(name);
    Caller alone;
    run(*flags, alone);
  });
  return {command, *flags};
}

/// The same for a command whose work the processes of mpirun or srun divide.
template <class Flags>
std::pair<CLI::App&, Flags&> add_divided_command(CLI::App& app, const char* name,
                                                 const char* description, Command<Flags> run) {
  const auto flags = std::make_shared<Flags>();
  CLI::App& command = *app.add_subcommand(name, description);
  add_run_options(command, *flags);
  add_rank_options(command, *flags);
  command.callback([&command, flags, name, run] {
    flags->given = given_options(command);
    StopOnSignal caller;
    run_as_rank(name, *flags, caller.world(), [&] { run(*flags, caller); });
  });
  return {command, *flags};
}

void add_train(CLI::App& app) {
  auto [command, flags] =
      add_divided_command(app, "train", "Train a model, or resume a run", train_and_report);
  add_train_options(command, flags);
}

void add_eval(CLI::App& app) {
  auto [command, flags] =
      add_divided_command(app, "eval", "Measure a trained model on a file", eval);
  command.add_option("--text", flags.text, "The file (default: the test part of --data)")
      ->type_name("FILE");
  add_settings_flag(command, flags.settings);
}

void add_predict(CLI::App& app) {
  auto [command, flags] =
      add_command(app, "predict", "Show the likeliest next tokens, a label or a forecast", predict);
  CLI::Option* prompt =
      add_text(command, "--prompt", flags.prompt,
               "The text to continue or to label (default: each line of standard input)", "TEXT");
  command
      .add_option("--text", flags.text,
                  "A file with such a text on each line, or a forecaster's rows")
      ->type_name("FILE")
      ->excludes(prompt);
  add_number(command, "--top", flags.top, "How many to show (default: 10, but one label)", 1);
  add_settings_flag(command, flags.settings);
}

void add_score(CLI::App& app) {
  auto [command, flags] =
      add_divided_command(app, "score", "Give each line's log-probability", score);
  command.add_option("--text", flags.text, "The lines to score (default: standard input)")
      ->type_name("FILE");
  command.add_flag("--per-token", flags.per_token, "Also give each token's log-probability");
  command.add_flag("--id-column", flags.has_id_column,
                   "Each line starts with an id, which its result repeats");
}

void add_generate(CLI::App& app) {
  constexpr int kMostBeams = 4096;
  auto [command, flags] = add_command(app, "generate", "Continue a prompt", generate);
  const auto add_real = [&parser = command](const char* name, double& value,
                                            const std::string& help, double least, double most) {
    parser.add_option(name, help)->type_name("X")->each([=, &value](const std::string& text) {
      const char* end = text.data() + text.size();
      const auto parsed = std::from_chars(text.data(), end, value);
      if (parsed.ec == std::errc() && parsed.ptr == end && value >= least && value <= most) return;
      throw UsageError("{}: expected a number from {} to {}, not '{}'", name, least, most, text);
    });
  };
  command.add_option("--prompt", flags.prompt, "The start of the text")->type_name("TEXT");
  add_number(command, "--lines", flags.lines, "Stop after this many line ends (default: 1)", 1);
  add_number(command, "--max-tokens", flags.max_tokens, "Or this many tokens (default: 1000)", 1);
  add_real("--temperature", flags.temperature, "Divides the logits; 0 is greedy (default: 1)", 0,
           1e6);
  add_number(command, "--top-k", flags.top_k, "Draw only from this many likeliest tokens", 1);
  add_real("--top-p", flags.top_p, "Draw only from the likeliest that hold this probability", 0, 1);
  add_number(command, "--seed", flags.seed, "Decides the draws (default: 1)", 0);
  add_number(command, "--beam", flags.beam, "Search for the likeliest line, with this many beams",
             1, kMostBeams);
  command.get_option("--beam")->excludes("--lines", "--temperature", "--top-k", "--top-p",
                                         "--seed");
}

void add_call(CLI::App& app) {
  auto [command, flags] = add_command(app, "call", "Run any entry point on named tensors", call);
  command.add_option("--inputs", flags.inputs, "Safetensors that hold every input")
      ->type_name("FILE")
      ->required();
  command.add_option("--outputs", flags.outputs, "The safetensors file to write")
      ->type_name("FILE")
      ->required();
  add_text(command, "--entry", flags.entry,
           "The entry point to run (default: the only one, else forward)", "NAME");
}

void add_bench(CLI::App& app) {
  auto [command, flags] = add_command(app, "bench", "Time an entry point", bench);
  command.add_option("MORE", flags.more_models, "Further models, timed one after another")
      ->type_name("");
  add_text(command, "--entry", flags.entry,
           "The entry point to time (default: as for call, but train_step for a language model)",
           "NAME");
  command
      .add_option("--inputs", flags.inputs,
                  "Safetensors that hold a graph's inputs (default: zeros)")
      ->type_name("FILE");
  command.add_option("--text", flags.text, "The lines for --entry score")->type_name("FILE");
  add_number(command, "--min-ms", flags.min_ms,
             "The least length of each timed batch of calls (default: 100)", 1);
  command.add_flag("--profile", flags.profile, "Also list the time of each kernel and product");
}

void add_commands(CLI::App& app) {
  add_train(app);
  add_eval(app);
  add_predict(app);
  add_score(app);
  add_generate(app);
  add_call(app);
  add_bench(app);
}

}  // namespace
}  // namespace lmc

int main(int argc, char** argv) {
  return lmc::run_tool("lmrun", "Trains, runs and times recurrent models.", lmc::add_commands, argc,
                       argv);
}
