#pragma once

#include <string>
#include <string_view>

#include "support/error.h"

namespace CLI {
class App;
}  // namespace CLI

namespace lmc {

/// A command line that cannot be right, whatever its files hold.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// A check that can neither pass nor fail.
class Inconclusive : public Error {
 public:
  using Error::Error;
};

/// Adds subcommands, each with a callback that does its work.
using AddCommands = void (*)(CLI::App& app);

/// The whole of a tool's `main`. Reports any exception as "NAME: error: ...", and returns the exit
/// status: 0, 1 for a failure, 2 for misuse, 3 for Inconclusive.
int run_tool(const std::string& name, const std::string& description, AddCommands add_commands,
             int argc, char** argv);

/// Results, on standard output. Adds a line end unless there is one.
void print_result(std::string_view text);
/// A line of progress or advice, on standard error.
void print_note(std::string_view line);

}  // namespace lmc
