// The options of lmrun. What they fill must outlive the parse.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "tools/command_line/compile_options.h"
#include "tools/training/session/flags.h"

namespace lmc {

/// An option that gives `take` a decimal number from `least` to `most`.
void add_number_for(CLI::App& command, const std::string& name, std::function<void(int64_t)> take,
                    const std::string& help, int64_t least, int64_t most);

template <class Value>
void add_number(CLI::App& command, const std::string& name, Value& value, const std::string& help,
                int64_t least, int64_t most = std::numeric_limits<int64_t>::max()) {
  const auto take = [&value](int64_t number) { value = number; };
  add_number_for(command, name, take, help, least, most);
}

/// An option whose value may be empty.
CLI::Option* add_text(CLI::App& command, const std::string& name, std::optional<std::string>& value,
                      const std::string& help, const char* kind);

/// Those of every command.
void add_run_options(CLI::App& command, RunFlags& flags);
/// Those of a command that ranks divide.
void add_rank_options(CLI::App& command, RunFlags& flags);
/// Those that `train` adds to both.
void add_train_options(CLI::App& command, TrainFlags& flags);

/// From the words that would follow `lmrun train`. Throws UsageError.
TrainFlags parse_train_flags(const std::vector<std::string>& words);

}  // namespace lmc
