#pragma once

#include <set>
#include <string>
#include <vector>

#include "tools/compiling/plan/make_plan.h"

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace lmc {

/// Once the command is parsed. Throws UsageError for an empty value, as an unset variable gives.
std::set<std::string> given_options(const CLI::App& command);

/// Adds MODEL and the options to a command. `flags` must outlive the parse.
void add_compile_flags(CLI::App& command, CompileFlags& flags);
/// Only those that passes see: --target, --precision, --scan, --dim, --memory-budget and --rank.
void add_pass_flags(CLI::App& command, CompileFlags& flags);
/// Only --dim.
CLI::Option* add_dimension_flag(CLI::App& command, Bindings& dimensions);
/// All options of `lmc compile`.
void add_plan_options(CLI::App& command, PlanRequest& request);
/// From the words that would follow `lmc compile`. Throws UsageError.
PlanRequest parse_plan_request(const std::vector<std::string>& words);

/// Adds --set, which collects each KEY=VALUE.
void add_settings_flag(CLI::App& command, std::vector<std::string>& pairs);

}  // namespace lmc
