#include "tools/command_line/run_tool.h"

#include <CLI/CLI.hpp>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <iostream>
#include <new>

namespace lmc {
namespace {

constexpr int kFailure = 1;
constexpr int kMisuse = 2;
constexpr int kInconclusive = 3;

void flush_results() {
  if (!std::cout.flush()) throw Error("cannot write the results: {}", std::strerror(errno));
}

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
  } catch (const std::bad_alloc&) {
    return fail(
        "out of memory\n  to fix: raise the limit on memory, or make the model or the batch "
        "smaller",
        kFailure);
  } catch (const std::exception& error) {
    return fail(error.what(), kFailure);
  }
}

void print_result(std::string_view text) {
  std::cout << text << (text.ends_with('\n') ? "" : "\n");
  flush_results();
}

void print_note(std::string_view line) { std::cerr << strf("{}\n", line); }

}  // namespace lmc
