#include "tools/compiling/model/data_texts.h"

#include <memory>
#include <string>
#include <utility>

#include "support/cache_folder.h"
#include "tools/common/console.h"
#include "tools/common/failures.h"

namespace lmc {
namespace {

namespace fs = std::filesystem;

constexpr std::array kUsualShares{90.0, 5.0, 5.0};

const std::string& named_file(const CompileFlags& flags, Split split) {
  return *std::array{&flags.train, &flags.valid, &flags.test}.at(static_cast<size_t>(split));
}

bool is_single_file(const fs::path& data) {
  std::error_code absent;
  return exists(data, absent) && !is_directory(data, absent);
}

}  // namespace

Passage read_passage(const fs::path& path, const Tokenizer& tokenizer) {
  const auto file = std::make_shared<const TokenizedFile>(path, tokenizer, cache_folder());
  if (!file->cache_obstacle().empty()) {
    print_note(strf("the token ids of {} stay in memory: {}", path, file->cache_obstacle()));
  }
  return Passage::whole(file, path);
}

fs::path data_file(const CompileFlags& flags, Split split) {
  if (const std::string& file = named_file(flags, split); !file.empty()) return file;
  if (flags.data.empty()) {
    throw UsageError("no {0} text: give --data DIR or --{0} FILE, or --data FILE to split one",
                     split);
  }
  return is_single_file(flags.data) ? fs::path(flags.data) : find_split(flags.data, split);
}

bool is_share_of_file(const CompileFlags& flags, Split split) {
  if (flags.split && !is_single_file(flags.data)) {
    throw UsageError("--split divides a single file: give one as --data FILE");
  }
  return named_file(flags, split).empty() && is_single_file(flags.data);
}

std::array<double, 3> shares_of(const CompileFlags& flags) {
  std::array shares = flags.split.value_or(kUsualShares);
  for (const Split split : {Split::kValid, Split::kTest}) {
    if (named_file(flags, split).empty()) continue;
    shares[0] += std::exchange(shares.at(static_cast<size_t>(split)), 0);
  }
  return shares;
}

Passage DataTexts::read(Split split) {
  const fs::path path = data_file(flags_, split);
  if (!is_share_of_file(flags_, split)) return read_passage(path, tokenizer_);
  if (!parts_) {
    const auto& parts = parts_.emplace(read_passage(path, tokenizer_).split(shares_of(flags_)));
    print_note(strf("{} is split into {} tokens to train, {} to validate and {} to test", path,
                    parts[0].size(), parts[1].size(), parts[2].size()));
  }
  return parts_->at(static_cast<size_t>(split));
}

}  // namespace lmc
