#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace CLI {
class App;
}  // namespace CLI

namespace lmc {

/// Adds subcommands, each with a callback that does its work.
using AddCommands = void (*)(CLI::App& app);

/// The whole of a tool's `main`. Reports any exception as "NAME: error: ...", and returns the exit
/// status: 0, 1 for a failure, 2 for misuse, 3 for Inconclusive.
int run_tool(const std::string& name, const std::string& description, AddCommands add_commands,
             int argc, char** argv);

/// For a caller in this process: fills the options of `command` from the words that would follow
/// `name`, such as "lmc compile". Throws UsageError.
void parse_words(CLI::App& command, std::string_view name, const std::vector<std::string>& words);

}  // namespace lmc
