#pragma once

#include <filesystem>
#include <string>

namespace lmc {

enum class Split { kTrain, kValid, kTest };

/// "train", "valid" or "test"
std::string to_string(Split split);

/// The one file in a data folder whose name contains "train", "valid" (or "dev"), or "test".
/// Throws Error, with the names that it saw, if there is none or more than one, or if its name
/// fits another split as well.
std::filesystem::path find_split(const std::filesystem::path& folder, Split split);

}  // namespace lmc
