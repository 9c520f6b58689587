#pragma once

#include <filesystem>
#include <string_view>

namespace lmc {

/// Keeps other runs out of a folder. The system lets go of it however the process ends.
class FolderLock {
 public:
  static constexpr std::string_view kFile = ".lock";

  /// Throws Error if another process has it, or if the folder cannot be written.
  explicit FolderLock(const std::filesystem::path& folder);
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  std::filesystem::path path_;
  int file_ = -1;
};

}  // namespace lmc
