#include "support/cache_folder.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <string_view>
#include <utility>
#include <vector>

#include "support/error.h"
#include "support/files.h"
#include "support/parse_bytes.h"

namespace lmc {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kUsualLimit = int64_t{8} << 30;
constexpr mode_t kOthers = S_IRWXG | S_IRWXO;

struct Entry {
  fs::path path;
  struct stat status;

  bool is_open() const { return (status.st_mode & kOthers) != 0; }
  auto last_use() const { return std::pair(status.st_atim.tv_sec, status.st_atim.tv_nsec); }
};

struct Contents {
  std::vector<Entry> entries;
  bool has_other_files = false;
};

/// Empty if it is not set.
std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::optional<fs::path> usual_folder() {
  for (const auto& [name, below] : {std::pair{"XDG_CACHE_HOME", "lmc"}, {"HOME", ".cache/lmc"}}) {
    if (const fs::path base = variable(name); !base.empty()) return base / below;
  }
  return std::nullopt;
}

int64_t size_limit() try {
  const std::string limit = variable("LMC_CACHE_LIMIT");
  return limit.empty() ? kUsualLimit : parse_bytes(limit);
} catch (const Error& error) {
  throw Error("LMC_CACHE_LIMIT: {}", error.what());
}

/// A digest and a kind, or the draft of one that a kill left behind.
bool is_entry_name(const std::string& name) {
  const size_t digits = name.find_first_not_of("0123456789abcdef");
  const auto is = [&](size_t length, const char* kind) {
    return digits == length && fnmatch(kind, &name[digits], 0) == 0;
  };
  return is(16, ".tokens") || is(32, ".kernels") || is(32, ".kernels.[0-9]*-[0-9]*.tmp");
}

bool is_own_file(const fs::path& path, struct stat& status) {
  return lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid();
}

Contents list(const fs::path& folder) {
  Contents contents;
  std::error_code unreadable;
  for (fs::directory_iterator file(folder, unreadable), end; file != end;
       file.increment(unreadable)) {
    Entry entry{file->path()};
    if (is_entry_name(entry.path.filename()) && is_own_file(entry.path, entry.status)) {
      contents.entries.push_back(std::move(entry));
    } else {
      contents.has_other_files = true;
    }
  }
  return contents;
}

/// One that a variable or a link names is lmc's own only if open entries are all that it holds,
/// which shows that an earlier version made it.
void close_if_own(const fs::path& folder, const Contents& contents) {
  std::error_code absent;
  const bool is_own =
      (folder == usual_folder() && !is_symlink(folder, absent)) ||
      (!contents.has_other_files && std::ranges::any_of(contents.entries, &Entry::is_open));
  struct stat status {};
  if (!is_own || stat(folder.c_str(), &status) != 0 || status.st_uid != geteuid()) return;
  const bool is_common_ground = (status.st_mode & S_ISVTX) != 0;
  if (!is_common_ground) chmod(folder.c_str(), status.st_mode & ~kOthers);
}

/// An entry with no stamp names no text, so it counts too. One that is being written does not.
bool has_lost_its_text(const fs::path& entry) {
  const int file = open(entry.c_str(), O_RDONLY | O_NOATIME | O_CLOEXEC);
  if (file < 0) return false;
  const bool is_being_written = flock(file, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  std::array<char, 2 * PATH_MAX> start{};
  const bool is_read = !is_being_written && read(file, start.data(), start.size() - 1) >= 0;
  close(file);
  if (!is_read) return false;
  const std::string stamp = source_stamp(start.data());
  return stamp.empty() || !std::string_view(start.data(), start.size()).starts_with(stamp);
}

}  // namespace

std::optional<fs::path> cache_folder() {
  const fs::path named = variable("LMC_CACHE_DIR");
  return named.empty() ? usual_folder() : named;
}

void create_cache(const fs::path& folder) {
  const fs::path target = follow_links(folder.has_filename() ? folder : folder.parent_path());
  std::error_code shows_later;
  create_directories(target.parent_path(), shows_later);
  mkdir(target.c_str(), S_IRWXU);
}

bool claim_entry(const fs::path& entry) {
  if (struct stat status{}; !is_own_file(entry, status)) return false;
  constexpr std::array<timespec, 2> kAccessedNow{{{0, UTIME_NOW}, {0, UTIME_OMIT}}};
  utimensat(AT_FDCWD, entry.c_str(), kAccessedNow.data(), AT_SYMLINK_NOFOLLOW);
  return true;
}

// The text's path, a zero byte, its size and the time of its last change.
std::string source_stamp(const fs::path& text) {
  std::error_code absent;
  const fs::path path = canonical(text, absent);
  struct stat status {};
  if (absent || stat(path.c_str(), &status) != 0) return "";
  std::string stamp = strf("{}{}{} {}.{}", path, '\0', status.st_size, status.st_mtim.tv_sec,
                           status.st_mtim.tv_nsec);
  stamp.resize(stamp.size() / 8 * 8 + 8);
  return stamp;
}

// A process that has an entry open or mapped keeps it, though its name goes.
void tidy_cache(const fs::path& folder) {
  int64_t room = size_limit();
  Contents contents = list(folder);
  close_if_own(folder, contents);
  std::ranges::sort(contents.entries, std::greater(), &Entry::last_use);
  for (const Entry& entry : contents.entries) {
    if (entry.is_open()) chmod(entry.path.c_str(), static_cast<mode_t>(kEntryPermissions));
    if (entry.status.st_size > room ||
        (entry.path.extension() == ".tokens" && has_lost_its_text(entry.path))) {
      unlink(entry.path.c_str());
    } else {
      room -= entry.status.st_size;
    }
  }
}

}  // namespace lmc
