#include "runtime/text/data_folder.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <vector>

#include "support/error.h"

namespace lmc {
namespace {

namespace fs = std::filesystem;

constexpr std::array kSplits{Split::kTrain, Split::kValid, Split::kTest};
constexpr size_t kMostNamesShown = 12;

enum class Match { kNone, kInsideWord, kStartOfWord };

Match match_word(std::string_view name, std::string_view word) {
  Match best = Match::kNone;
  for (size_t at = name.find(word); at != std::string_view::npos; at = name.find(word, at + 1)) {
    if (at == 0 || std::isalpha(static_cast<unsigned char>(name[at - 1])) == 0) {
      return Match::kStartOfWord;
    }
    best = Match::kInsideWord;
  }
  return best;
}

Match match_split(std::string_view name, Split split) {
  const Match match = match_word(name, to_string(split));
  return split == Split::kValid ? std::max(match, match_word(name, "dev")) : match;
}

/// A name belongs to the split that it matches best, so "latest.train.txt" is no test file.
bool belongs_to(std::string name, Split split) {
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const Match match = match_split(name, split);
  return match != Match::kNone && std::ranges::all_of(kSplits, [&](Split other) {
           return match_split(name, other) <= match;
         });
}

std::vector<std::string> visible_files(const fs::path& folder) {
  std::error_code error;
  const fs::directory_iterator entries(folder, error);
  if (error) throw Error("cannot read the data folder {}: {}", folder, error.message());
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : entries) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('.') && !entry.is_directory(error)) names.push_back(name);
  }
  std::ranges::sort(names);
  return names;
}

std::string listing(std::vector<std::string> names) {
  if (names.empty()) return "no files";
  if (names.size() > kMostNamesShown) {
    names.resize(kMostNamesShown);
    names.emplace_back("...");
  }
  return join(names, ", ");
}

}  // namespace

std::string to_string(Split split) {
  constexpr std::array kNames{"train", "valid", "test"};
  return kNames.at(static_cast<size_t>(split));
}

fs::path find_split(const fs::path& folder, Split split) {
  const std::vector<std::string> names = visible_files(folder);
  std::vector<std::string> found = names;
  std::erase_if(found, [&](const std::string& name) { return !belongs_to(name, split); });
  if (found.empty()) {
    throw Error(
        "{0} has no file whose name contains '{1}' (it has {2}): add one, or give --{1} FILE",
        folder, split, listing(names));
  }
  if (found.size() > 1) {
    throw Error("{0} has more than one {1} file ({2}): choose with --{1} FILE", folder, split,
                listing(found));
  }
  for (const Split other : kSplits) {
    if (other == split || !belongs_to(found.front(), other)) continue;
    throw Error(
        "the name of {0} fits both {1} and {2}: rename it, or choose with --{1} FILE and --{2} "
        "FILE",
        folder / found.front(), split, other);
  }
  return folder / found.front();
}

}  // namespace lmc
