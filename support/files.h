#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace lmc {

/// The whole file. Throws Error with the path and the system's reason.
std::string read_file(const std::filesystem::path& path);

/// Replaces the file in one step: a reader, or a crash, sees the old content or the new. The file
/// keeps its permissions, and a link is followed. A pipe, a device or /dev/stdout is written to.
void write_file(const std::filesystem::path& path, std::string_view content);

/// Puts a file with these permissions at the path, in one step, and in place of a link too.
void replace_file(const std::filesystem::path& path, std::string_view content,
                  std::filesystem::perms permissions);

/// Where the path's links lead, whether or not anything is there.
std::filesystem::path follow_links(const std::filesystem::path& path);

/// The descriptor of this process that the path leads to, as /dev/stdout does to 1.
std::optional<int> descriptor_at(const std::filesystem::path& path);

/// Makes the folder and its parents, where a link points. Returns whether it was not there yet.
bool create_folder(const std::filesystem::path& path);

}  // namespace lmc
