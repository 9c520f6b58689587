#include "tools/training/checkpoints/run_files.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "support/error.h"
#include "support/files.h"
#include "tools/compiling/model/folder_lock.h"
#include "tools/compiling/model/model.h"

namespace lmc {
namespace {

namespace fs = std::filesystem;

// The checkpoint is first: without it, what is left of a run cannot be resumed by mistake.
constexpr std::array kRunFiles{kCheckpointFile, kBestFile,       kBestEpochFile, kWeightsFile,
                               kModelFile,      kVocabularyFile, kMetricsFile,   kCurvesFile};

bool is_draft(const fs::path& path) {
  return std::ranges::any_of(kRunFiles, [name = path.filename()](std::string_view file) {
    return fnmatch(strf("{}.[0-9]*-[0-9]*.tmp", file).c_str(), name.c_str(), 0) == 0;
  });
}

}  // namespace

std::string content_of(const fs::path& file) {
  std::error_code absent;
  return is_regular_file(file, absent) ? read_file(file) : "";
}

void remove_drafts(const fs::path& folder) {
  std::error_code absent;
  for (const fs::directory_entry& file : fs::directory_iterator(folder, absent)) {
    if (is_draft(file)) fs::remove(file);
  }
}

bool has_files(const fs::path& folder) {
  return std::ranges::any_of(fs::directory_iterator(folder), [](const fs::path& file) {
    return file.filename() != FolderLock::kFile && !is_draft(file);
  });
}

bool has_weights_to_lose(const fs::path& folder) {
  return std::ranges::any_of(std::array{kCheckpointFile, kBestFile, kWeightsFile},
                             [&](std::string_view name) { return exists(folder / name); });
}

void remove_run(const fs::path& folder) {
  for (const std::string_view name : kRunFiles) fs::remove(folder / name);
  remove_drafts(folder);
  rmdir(folder.c_str());
}

void write_model_files(const fs::path& folder, std::string_view model,
                       std::string_view vocabulary) {
  const bool changes = content_of(folder / kModelFile) != model ||
                       content_of(folder / kVocabularyFile) != vocabulary;
  if (changes && exists(folder / kWeightsFile)) write_file(folder / kWeightsFile, "");
  write_file(folder / kModelFile, model);
  if (vocabulary.empty()) {
    fs::remove(folder / kVocabularyFile);
  } else {
    write_file(folder / kVocabularyFile, vocabulary);
  }
}

void move_run(const fs::path& from, const fs::path& to) {
  const auto copy = [&](std::string_view name) { write_file(to / name, read_file(from / name)); };
  // The earlier best weights must never stand beside the new model, so they step aside as a draft.
  const fs::path best = to / kBestFile;
  const fs::path aside = strf("{}.0-0.tmp", best);
  const bool had_best = exists(symlink_status(best));
  if (had_best) fs::rename(best, aside);
  write_model_files(to, read_file(from / kModelFile), content_of(from / kVocabularyFile));
  if (const bool has_best = exists(from / kBestFile); has_best || had_best) {
    write_file(aside, read_file(from / (has_best ? kBestFile : kWeightsFile)));
    fs::rename(aside, best);
  }
  fs::remove(to / kBestEpochFile);
  if (exists(from / kBestEpochFile)) {
    replace_file(to / kBestEpochFile, read_file(from / kBestEpochFile), status(best).permissions());
  }
  for (const auto name : {kWeightsFile, kMetricsFile, kCurvesFile, kCheckpointFile}) copy(name);
  sync_folder(to);
  remove_run(from);
}

void sync_folder(const fs::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  const int failure = descriptor >= 0 && fsync(descriptor) == 0 ? 0 : errno;
  if (descriptor >= 0) close(descriptor);
  // Some file systems have no such operation.
  if (failure != 0 && failure != EINVAL) {
    throw Error("cannot write {}: {}", folder, std::strerror(failure));
  }
}

}  // namespace lmc
