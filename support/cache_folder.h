// The folder of compiled kernels and token ids. Both are private: one is code that lmc will run,
// and the other spells out a text. The folder may also hold files that are not lmc's, as /tmp does.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace lmc {

inline constexpr std::filesystem::perms kEntryPermissions =
    std::filesystem::perms::owner_read | std::filesystem::perms::owner_write;

/// $LMC_CACHE_DIR, else `lmc` in the user's cache folder. It need not exist yet.
std::optional<std::filesystem::path> cache_folder();

/// Makes the folder if need be, for this user alone. A failure shows when an entry is written.
void create_cache(const std::filesystem::path& folder);

/// Whether it is a plain file of this user's. If so, it counts as used just now.
bool claim_entry(const std::filesystem::path& entry);

/// What a .tokens entry starts with, so that it can go when its text does. Its size is a multiple
/// of 8. Empty if there is no such file.
std::string source_stamp(const std::filesystem::path& text);

/// Closes the entries to other users, and the folder too if it is lmc's own. Removes the entries
/// whose texts are gone or changed, and the least recently used beyond $LMC_CACHE_LIMIT.
/// Throws Error only if that variable is not a size.
void tidy_cache(const std::filesystem::path& folder);

}  // namespace lmc
