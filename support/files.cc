#include "support/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "support/error.h"

namespace lmc {
namespace {

namespace fs = std::filesystem;

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

bool write_all(const File& file, std::string_view content) {
  return file && std::fwrite(content.data(), 1, content.size(), file.get()) == content.size() &&
         std::fflush(file.get()) == 0;
}

/// Only advice: with small pages, most of the time to read a large file goes to page faults.
void prefer_huge_pages(std::string& room) {
  constexpr size_t kHugePage = 2 << 20;
  void* start = room.data();
  size_t bytes = room.capacity();
  if (std::align(kHugePage, kHugePage, start, bytes) == nullptr) return;
  madvise(start, bytes - bytes % kHugePage, MADV_HUGEPAGE);
}

/// Its link stands for an open file, which may have no name, and is no path to follow.
bool is_descriptor(const fs::path& path) {
  std::error_code absent;
  return is_symlink(path, absent) &&
         equivalent(absolute(path).parent_path(), "/proc/self/fd", absent);
}

/// Those who may use a file.
struct Access {
  mode_t mode;
  uid_t owner = -1;
  gid_t group = -1;
};

// Where a file system has no owners or modes, the failures are harmless.
void grant(int file, const Access& access) {
  const bool keeps_group =
      fchown(file, access.owner, access.group) == 0 || fchown(file, -1, access.group) == 0;
  fchmod(file, keeps_group ? access.mode : access.mode & ~S_IRWXG);
}

/// Without `access`, the umask decides. Returns false, with errno set, if it fails.
bool write_and_rename(const fs::path& path, std::string_view content,
                      const std::optional<Access>& access) {
  static std::atomic<int> drafts = 0;
  const std::string draft = strf("{}.{}-{}.tmp", path, getpid(), drafts++);
  unlink(draft.c_str());  // A killed process may have had the same id.
  const int descriptor = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                              access ? S_IRUSR | S_IWUSR : DEFFILEMODE);
  if (descriptor < 0) return false;
  if (access) grant(descriptor, *access);
  const File file(fdopen(descriptor, "wb"));
  if (write_all(file, content) && fsync(descriptor) == 0 &&
      std::rename(draft.c_str(), path.c_str()) == 0) {
    return true;
  }
  const int failure = errno;
  unlink(draft.c_str());
  errno = failure;
  return false;
}

bool try_to_write(const fs::path& path, std::string_view content) {
  if (const std::optional<int> descriptor = descriptor_at(path)) {
    return write_all(File(fdopen(dup(*descriptor), "wb")), content);
  }
  struct stat old {};
  if (stat(path.c_str(), &old) != 0) {
    return errno == ENOENT && write_and_rename(follow_links(path), content, std::nullopt);
  }
  if (!S_ISREG(old.st_mode)) return write_all(File(std::fopen(path.c_str(), "wb")), content);
  return write_and_rename(follow_links(path), content,
                          Access{old.st_mode & ACCESSPERMS, old.st_uid, old.st_gid});
}

}  // namespace

std::string read_file(const fs::path& path) {
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) throw Error("cannot read {}: {}", path, std::strerror(errno));
  std::string content;
  std::error_code unknown_size;
  if (const auto size = file_size(path, unknown_size); !unknown_size) content.reserve(size);
  prefer_huge_pages(content);
  std::array<char, 1 << 16> block;
  while (const size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    content.append(block.data(), count);
  }
  if (std::ferror(file.get())) throw Error("cannot read {}: {}", path, std::strerror(errno));
  return content;
}

void write_file(const fs::path& path, std::string_view content) {
  if (!try_to_write(path, content)) throw Error("cannot write {}: {}", path, std::strerror(errno));
}

void replace_file(const fs::path& path, std::string_view content, fs::perms permissions) {
  if (write_and_rename(path, content, Access{static_cast<mode_t>(permissions)})) return;
  throw Error("cannot write {}: {}", path, std::strerror(errno));
}

fs::path follow_links(const fs::path& path) {
  constexpr int kMostLinks = 40;  // as in Linux, which then reports the loop
  fs::path target = path;
  std::error_code absent;
  for (int i = 0; i < kMostLinks && is_symlink(target, absent) && !is_descriptor(target); ++i) {
    target = target.parent_path() / read_symlink(target);
  }
  return target;
}

std::optional<int> descriptor_at(const fs::path& path) {
  const fs::path target = follow_links(path);
  if (!is_descriptor(target)) return std::nullopt;
  return std::atoi(target.filename().c_str());
}

bool create_folder(const fs::path& path) {
  std::error_code error;
  const bool is_new =
      create_directories(follow_links(path.has_filename() ? path : path.parent_path()), error);
  if (error) throw Error("cannot make the folder {}: {}", path, error.message());
  return is_new;
}

}  // namespace lmc
