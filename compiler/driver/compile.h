#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/module.h"
#include "compiler/target/options.h"

namespace lmc {

/// One translation unit of generated code, with what its compiler said about it.
struct GeneratedSource {
  std::string name;
  std::string text;
  std::string log;
};

struct Compilation {
  std::string plan;         ///< the content of a plan file
  std::string explanation;  ///< what `--explain` prints
  std::vector<GeneratedSource> sources;
  /// For each entry point, the knob of each of its commands, or an empty name.
  std::map<std::string, std::vector<std::string>> knobs;
  /// An output of a backward call that may have the very memory of what was saved, or empty.
  std::string heir;
};

/// What a plan may carry besides its model. Each is a file's content, or empty.
struct Attachments {
  std::string_view weights;
  std::string_view vocabulary;
};

/// Runs every pass, generates and compiles the kernels, and lays out the plan.
Compilation compile(Module module, const CompileOptions& options, Attachments attachments = {});

}  // namespace lmc
