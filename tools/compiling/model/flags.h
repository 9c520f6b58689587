#pragma once

#include <array>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "compiler/target/options.h"

namespace lmc {

/// The options that `lmc compile` and lmrun share. What was not given is empty.
struct CompileFlags {
  std::string model;
  /// A model file that is in memory. `model` then only names it in messages.
  std::shared_ptr<const std::string> model_content;
  std::string target;
  int gpu = 0;  ///< the one in this machine to compile for, where `target` names none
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

}  // namespace lmc
