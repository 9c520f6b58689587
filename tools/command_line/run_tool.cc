#include "tools/command_line/run_tool.h"

#include <CLI/CLI.hpp>
#include <csignal>
#include <iostream>

#include "tools/common/console.h"
#include "tools/common/failures.h"

namespace lmc {
namespace {

constexpr int kFailure = 1;
constexpr int kMisuse = 2;
constexpr int kInconclusive = 3;

void parse_and_run(CLI::App& app, int argc, char** argv) {
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);  // prints the help or the version
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    const std::string command = chosen.empty() ? "" : " " + chosen.front()->get_name();
    const bool unknown = chosen.empty() && argc > 1;
    throw UsageError("{}\n  see `{}{} --help`",
                     unknown ? strf("there is no command '{}'", argv[1]) : error.what(),
                     app.get_name(), command);
  }
  flush_results();
}

}  // namespace

int run_tool(const std::string& name, const std::string& description, AddCommands add_commands,
             int argc, char** argv) {
  // A closed pipe or a limit on file size must be an error to report, not a sudden end.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  const auto fail = [&name](const char* message, int status) {
    std::cerr << name << ": error: " << message << '\n';
    return status;
  };
  try {
    CLI::App app(description, name);
    app.set_version_flag("--version", name + " " LMC_VERSION);
    app.require_subcommand(1);
    add_commands(app);
    parse_and_run(app, argc, argv);
    return 0;
  } catch (const UsageError& error) {
    return fail(error.what(), kMisuse);
  } catch (const Inconclusive& doubt) {
    std::cerr << name << ": inconclusive: " << doubt.what() << '\n';
    return kInconclusive;
  } catch (const std::exception& error) {
    return fail(message_of(error), kFailure);
  }
}

void parse_words(CLI::App& command, std::string_view name, const std::vector<std::string>& words) {
  command.set_help_flag();  // removes it
  try {
    command.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& error) {
    throw UsageError("{}\n  see `{} --help`", error.what(), name);
  }
}

}  // namespace lmc
