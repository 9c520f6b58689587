#pragma once

#include <array>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compiler/target/options.h"

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace lmc {

/// The options that `lmc compile` and lmrun share. What was not given is empty.
struct CompileFlags {
  std::string model;
  std::string target;
  std::optional<Precision> precision;
  std::optional<ScanStrategy> scan;
  Bindings dimensions;
  std::optional<int64_t> memory_budget;
  std::optional<Shard> shard;
  std::string data;
  std::string train;
  std::string valid;
  std::string test;
  std::optional<std::array<double, 3>> split;  ///< the shares of train, valid and test
  std::string blank_lines;
  bool lowercase = false;
  std::optional<int64_t> max_vocab;
  std::optional<int64_t> min_count;
  std::string weights;
  std::string vocab;
  std::set<std::string> given;  ///< the name of every option on the command line, such as "--top"
};

/// Once the command is parsed. Throws UsageError for an empty value, as an unset variable gives.
std::set<std::string> given_options(const CLI::App& command);

/// Adds MODEL and the options to a command. `flags` must outlive the parse.
void add_compile_flags(CLI::App& command, CompileFlags& flags);
/// Only those that passes see: --target, --precision, --scan, --dim, --memory-budget and --rank.
void add_pass_flags(CLI::App& command, CompileFlags& flags);
/// Only --dim.
CLI::Option* add_dimension_flag(CLI::App& command, Bindings& dimensions);
/// Adds --set, which collects each KEY=VALUE.
void add_settings_flag(CLI::App& command, std::vector<std::string>& pairs);

}  // namespace lmc
