#include "compiler/backends/cache.h"

#include <atomic>
#include <optional>

#include "support/cache_folder.h"
#include "support/digest.h"
#include "support/error.h"
#include "support/files.h"

namespace lmc {
namespace {

constexpr size_t kDigestSize = 32;

// An entry is a digest of the rest of it, the log, a zero byte and the code.
std::string pack(const Binary& binary) {
  const std::string rest = binary.log + '\0' + binary.code;
  return digest(rest) + rest;
}

std::optional<Binary> read_entry(const std::filesystem::path& path) try {
  if (!claim_entry(path)) return std::nullopt;
  const std::string entry = read_file(path);
  if (entry.size() <= kDigestSize || !entry.starts_with(digest(entry.substr(kDigestSize))))
    return std::nullopt;
  const size_t end_of_log = entry.find('\0');
  return Binary{entry.substr(end_of_log + 1), entry.substr(kDigestSize, end_of_log - kDigestSize)};
} catch (const Error&) {
  return std::nullopt;
}

void write_entry(const std::filesystem::path& path, const Binary& binary) try {
  create_cache(path.parent_path());
  replace_file(path, pack(binary), kEntryPermissions);
} catch (const Error&) {
  return;
}

}  // namespace

Binary compile_through_cache(const Toolchain& toolchain, const std::string& source) {
  const std::optional<std::filesystem::path> folder = cache_folder();
  if (!folder) return toolchain.compile(source);
  const std::filesystem::path path =
      *folder / (digest(toolchain.identity() + '\0' + source) + ".kernels");
  // A model has many sources, and a look at every entry is too slow for each that is cached.
  if (static std::atomic_flag is_tidy; !is_tidy.test_and_set()) tidy_cache(*folder);
  if (std::optional<Binary> cached = read_entry(path)) return std::move(*cached);
  Binary binary = toolchain.compile(source);
  write_entry(path, binary);
  tidy_cache(*folder);
  return binary;
}

}  // namespace lmc
