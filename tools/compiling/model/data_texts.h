#pragma once

#include <array>
#include <filesystem>
#include <optional>

#include "runtime/text/data_folder.h"
#include "runtime/text/passage.h"
#include "tools/compiling/model/flags.h"

namespace lmc {

/// All of a file's tokens, through the cache.
Passage read_passage(const std::filesystem::path& path, const Tokenizer& tokenizer);

/// The file that --train, --valid or --test names, else --data itself if it is no folder, else the
/// one in it.
std::filesystem::path data_file(const CompileFlags& flags, Split split);

/// Whether the split is a share of a single --data file.
bool is_share_of_file(const CompileFlags& flags, Split split);
/// The shares of train, valid and test. One that another file supplies is left to training.
std::array<double, 3> shares_of(const CompileFlags& flags);

/// The texts that the flags name. If --data is a single file, they are its parts.
class DataTexts {
 public:
  DataTexts(const CompileFlags& flags, const Tokenizer& tokenizer)
      : flags_(flags), tokenizer_(tokenizer) {}

  Passage read(Split split);

 private:
  const CompileFlags& flags_;
  Tokenizer tokenizer_;
  std::optional<std::array<Passage, 3>> parts_;
};

}  // namespace lmc
