// The files that a training run leaves, as a whole. Each function throws Error if it fails.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace lmc {

/// Empty if there is no such file.
std::string content_of(const std::filesystem::path& file);

/// Removes the unfinished copies of a run's files, which a kill left behind.
void remove_drafts(const std::filesystem::path& folder);

/// Whether there is anything but the lock and such drafts.
bool has_files(const std::filesystem::path& folder);

/// Whether there are weights, or a checkpoint.
bool has_weights_to_lose(const std::filesystem::path& folder);

/// Removes a run's files, and then its folder unless that has others.
void remove_run(const std::filesystem::path& folder);

/// Writes the model file and the vocabulary, if any. Another model's weights become an empty file,
/// which is refused, where a missing one would pass for a model that is not trained yet.
void write_model_files(const std::filesystem::path& folder, std::string_view model,
                       std::string_view vocabulary);

/// Puts the run of one folder in place of another's, whose files keep their permissions and links.
/// The first stays whole until the second is.
void move_run(const std::filesystem::path& from, const std::filesystem::path& to);

/// A new name outlasts a power cut only once its folder is on the disk too.
void sync_folder(const std::filesystem::path& folder);

}  // namespace lmc
