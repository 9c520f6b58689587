#include "runtime/text/tokenized_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <deque>
#include <unordered_map>
#include <vector>

#include "runtime/text/digest.h"
#include "runtime/text/text_file.h"
#include "runtime/text/text_reader.h"
#include "support/cache_folder.h"
#include "support/error.h"

namespace lmc {
namespace {

namespace fs = std::filesystem;

/// Part of an entry's name. Raise it when the layout, decoding or tokenizing changes.
constexpr int kVersion = 3;

/// An entry is its text's stamp, the numbers, the distinct tokens with a line end each, and this.
struct Footer {
  uint64_t source_digest;
  uint64_t tokens;
  uint64_t digest;  ///< of all that comes before
};

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

/// Where a file system has no locks, each process may write an entry of its own.
class EntryLock {
 public:
  EntryLock(const File& file, int kind) : file_(fileno(file.get())) {
    TEMP_FAILURE_RETRY(flock(file_, kind));
  }
  EntryLock(const EntryLock&) = delete;
  EntryLock& operator=(const EntryLock&) = delete;
  // Closing would not do: a mapping keeps the file open, and so locked.
  ~EntryLock() { flock(file_, LOCK_UN); }

 private:
  int file_;
};

/// Creates it if need be, and in place of a link or another user's file.
File open_to_write(const fs::path& entry) {
  while (true) {
    const int creation = claim_entry(entry) ? 0 : O_CREAT | O_EXCL;
    const int file = open(entry.c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC | creation,
                          static_cast<mode_t>(kEntryPermissions));
    if (file >= 0) return File(fdopen(file, "r+b"));
    // Another process of this user's may have made or removed it in between.
    const int failure = errno;
    if (creation == 0 ? failure == ENOENT : failure == EEXIST && claim_entry(entry)) continue;
    if ((failure == EEXIST || failure == EACCES) && unlink(entry.c_str()) == 0) continue;
    errno = failure;
    return nullptr;
  }
}

bool still_has_name(const File& file, const fs::path& path) {
  struct stat opened {};
  struct stat named {};
  return fstat(fileno(file.get()), &opened) == 0 && stat(path.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

class EntryWriter {
 public:
  EntryWriter(std::FILE* file, std::string name) : file_(file), name_(std::move(name)) {}

  void write(const fs::path& source, const Tokenizer& tokenizer, std::string_view stamp,
             uint64_t source_digest) {
    put(stamp);
    TextReader reader(source, tokenizer);
    bool has_tokens = false;
    bool is_open = false;
    for (std::string block; !(block = tokenizer.fold_case(reader.next_block())).empty();) {
      put_tokens(tokenizer.split_block(block, has_tokens));
      is_open = !block.ends_with('\n');
    }
    if (is_open) put_tokens(tokenizer.split_block("\n", has_tokens));
    for (const std::string& token : distinct_) put(token + '\n');
    put_number(source_digest);
    put_number(tokens_);
    put_number(digest_.value());
    if (std::fflush(file_) != 0) fail();
  }

 private:
  void put_tokens(const Tokens& tokens) {
    std::vector<uint32_t> numbers;
    numbers.reserve(tokens.size());
    for (const std::string_view token : tokens) {
      auto found = numbers_.find(token);
      if (found == numbers_.end()) {
        found = numbers_.emplace(distinct_.emplace_back(token), numbers_.size()).first;
      }
      numbers.push_back(found->second);
    }
    put({reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(uint32_t)});
    tokens_ += numbers.size();
  }

  void put_number(uint64_t number) { put({reinterpret_cast<const char*>(&number), sizeof number}); }

  void put(std::string_view bytes) {
    if (bytes.empty()) return;
    digest_.add(bytes);
    if (std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) fail();
  }

  [[noreturn]] void fail() const {
    throw Error(
        "cannot write token ids to {}: {}\n"
        "  to fix: set LMC_CACHE_DIR to a folder with room for four bytes a token",
        name_, std::strerror(errno));
  }

  Digest digest_;
  std::FILE* file_;
  std::string name_;
  std::deque<std::string> distinct_;
  std::unordered_map<std::string_view, uint32_t> numbers_;
  uint64_t tokens_ = 0;
};

uint64_t digest_of_file(const fs::path& path) {
  const File file(std::fopen(path.c_str(), "rbe"));
  Digest digest;
  std::string piece(1 << 20, '\0');
  while (const size_t count = file ? std::fread(piece.data(), 1, piece.size(), file.get()) : 0) {
    digest.add({piece.data(), count});
  }
  if (!file || std::ferror(file.get()) != 0) {
    throw Error("cannot read {}: {}", path, std::strerror(errno));
  }
  return digest.value();
}

// It goes by the path, so that a text which is edited replaces its own entry.
std::string entry_name(const fs::path& path, const Tokenizer& tokenizer) {
  const std::string key = strf("{} {} {} {} {}", kVersion, static_cast<int>(tokenizer.unit),
                               tokenizer.keep_blank_lines, tokenizer.lowercase, canonical(path));
  return strf("{:016x}.tokens", Digest().add(key).value());
}

}  // namespace

TokenizedFile::TokenizedFile(const fs::path& path, const Tokenizer& tokenizer,
                             const std::optional<fs::path>& cache) {
  std::error_code absent;
  const bool is_large = is_regular_file(path, absent) && file_size(path) >= kLeastCachedBytes;
  if (cache) {
    tidy_cache(*cache);
    if (is_large && use_cache(path, tokenizer, *cache)) return;
  } else if (is_large) {
    cache_obstacle_ = "neither LMC_CACHE_DIR nor HOME is set";
  }
  const File memory(fdopen(memfd_create("token ids", MFD_CLOEXEC), "w+b"));
  if (!memory) throw Error("cannot hold the token ids of {}: {}", path, std::strerror(errno));
  EntryWriter(memory.get(), "memory").write(path, tokenizer, "", 0);
  if (!adopt(fileno(memory.get()), "", 0)) throw InternalError("token ids changed in memory");
}

// Whoever writes an entry holds its lock, so the others wait and then adopt it. One that is stale
// or damaged is unlinked rather than overwritten, since another process may have it mapped.
bool TokenizedFile::use_cache(const fs::path& path, const Tokenizer& tokenizer,
                              const fs::path& cache) {
  const fs::path entry = cache / entry_name(path, tokenizer);
  const std::string stamp = source_stamp(path);
  const uint64_t source_digest = digest_of_file(path);
  if (const File old(claim_entry(entry) ? std::fopen(entry.c_str(), "rbe") : nullptr); old) {
    const EntryLock lock(old, LOCK_SH);
    if (adopt(fileno(old.get()), stamp, source_digest)) return true;
  }
  create_cache(cache);
  while (const File file = open_to_write(entry)) {
    const EntryLock lock(file, LOCK_EX);
    if (!still_has_name(file, entry)) continue;
    if (adopt(fileno(file.get()), stamp, source_digest)) return true;
    if (!mapping_->bytes().empty()) {
      if (unlink(entry.c_str()) != 0 && errno != ENOENT) break;
      continue;
    }
    try {
      EntryWriter(file.get(), entry).write(path, tokenizer, stamp, source_digest);
    } catch (...) {
      unlink(entry.c_str());
      throw;
    }
    tidy_cache(cache);
    if (adopt(fileno(file.get()), stamp, source_digest)) return true;
    cache_obstacle_ = strf("{} does not hold what was written to it", entry);
    return false;
  }
  cache_obstacle_ = strf("cannot write {}: {}", entry, std::strerror(errno));
  return false;
}

bool TokenizedFile::adopt(int entry, std::string_view stamp, uint64_t source_digest) {
  mapping_ = std::make_unique<MappedFile>(entry, "the token ids");
  std::string_view bytes = mapping_->bytes();
  Footer footer{};
  if (bytes.size() < stamp.size() + sizeof footer || !bytes.starts_with(stamp)) return false;
  std::memcpy(&footer, bytes.end() - sizeof footer, sizeof footer);
  if (footer.source_digest != source_digest) return false;
  Digest digest;
  mapping_->walk(bytes.substr(0, bytes.size() - sizeof footer.digest),
                 [&](std::string_view piece) { digest.add(piece); });
  bytes.remove_prefix(stamp.size());
  bytes.remove_suffix(sizeof footer);
  if (digest.value() != footer.digest || footer.tokens > bytes.size() / sizeof(uint32_t)) {
    return false;
  }
  numbers_ = as_numbers(bytes).first(footer.tokens);
  distinct_ = split_lines(bytes.substr(numbers_.size_bytes()));
  return true;
}

}  // namespace lmc
