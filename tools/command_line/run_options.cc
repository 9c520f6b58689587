#include "tools/command_line/run_options.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "tools/command_line/run_tool.h"
#include "tools/common/failures.h"

namespace lmc {
namespace {

// All else that decides a run is in its checkpoint.
void add_resume(CLI::App& command, TrainFlags& flags) {
  constexpr std::array kMayChange{"MODEL",          "--help",
                                  "--json",         "--threads",
                                  "--target",       "--precision",
                                  "--scan",         "--data",
                                  "--train",        "--valid",
                                  "--test",         "--epochs",
                                  "--max-steps",    "--checkpoint-every",
                                  "--rank",         "--alone",
                                  "--rank-timeout", "--memory-budget"};
  const std::vector<CLI::Option*> others = command.get_options();
  CLI::Option* resume =
      add_text(command, "--resume", flags.resume, "Go on with the run in this folder", "DIR");
  for (CLI::Option* option : others) {
    if (std::ranges::count(kMayChange, option->get_name()) == 0) resume->excludes(option);
  }
  command.get_option("MODEL")->required(false);
}

}  // namespace

void add_number_for(CLI::App& command, const std::string& name, std::function<void(int64_t)> take,
                    const std::string& help, int64_t least, int64_t most) {
  const auto parse = [=, take = std::move(take)](const std::string& text) {
    int64_t number = 0;
    const char* end = text.data() + text.size();
    const auto parsed = std::from_chars(text.data(), end, number);
    if (parsed.ec != std::errc() || parsed.ptr != end || number < least) {
      throw UsageError("{}: expected a whole number of at least {}, not '{}'", name, least, text);
    }
    if (number > most) throw UsageError("{}: {} is more than the limit of {}", name, number, most);
    take(number);
  };
  command.add_option(name, help)->type_name("N")->each(parse);
}

CLI::Option* add_text(CLI::App& command, const std::string& name, std::optional<std::string>& value,
                      const std::string& help, const char* kind) {
  return command.add_option(name, help)->type_name(kind)->each([&value](const std::string& text) {
    value = text;
  });
}

void add_run_options(CLI::App& command, RunFlags& flags) {
  command.add_flag("--json", flags.json, "Print the result as one line of JSON");
  add_number(command, "--threads", flags.threads, "Threads of a plan for the CPU (default: all)", 1,
             kMostThreads);
  add_compile_flags(command, flags);
}

void add_rank_options(CLI::App& command, RunFlags& flags) {
  command.add_flag("--alone", flags.is_alone, "Under mpirun or srun, do not join the others");
  add_number(command, "--rank-timeout", flags.rank_timeout,
             "Seconds to wait for the other ranks (default: 300)", 1);
  command.get_option("--alone")->excludes("--rank-timeout");
}

void add_train_options(CLI::App& command, TrainFlags& flags) {
  add_text(command, "--out", flags.out, "The model folder to write", "DIR");
  command.add_flag("--overwrite", flags.overwrite, "Replace an earlier run in that folder");
  add_settings_flag(command, flags.settings);
  add_number(command, "--epochs", flags.epochs, "Passes over the data (default: the recipe's)", 1);
  add_number(command, "--max-steps", flags.max_steps, "Stop after this many updates in all", 1);
  add_number(command, "--seed", flags.seed, "Decides all that is random (default: 1)", 0);
  add_number(command, "--checkpoint-every", flags.checkpoint_every,
             "Seconds between checkpoints (default: 60)", 0);
  add_resume(command, flags);
}

TrainFlags parse_train_flags(const std::vector<std::string>& words) {
  TrainFlags flags;
  CLI::App command;
  add_run_options(command, flags);
  add_rank_options(command, flags);
  add_train_options(command, flags);
  parse_words(command, "lmrun train", words);
  flags.given = given_options(command);
  return flags;
}

}  // namespace lmc
