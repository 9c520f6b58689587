#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "runtime/text/mapped_file.h"
#include "runtime/text/tokenizer.h"

namespace lmc {

/// A text file as numbers, one for each token, that stand for its distinct tokens in their order of
/// first use. They depend on no vocabulary, so one reading of the text serves every model.
///
/// The numbers of a large file are kept in the cache folder, and mapped from there. An entry is
/// made again if it is damaged or the text has changed.
class TokenizedFile {
 public:
  /// Smaller files are as quick to read again.
  static constexpr int64_t kLeastCachedBytes = 1 << 20;

  TokenizedFile(const std::filesystem::path& path, const Tokenizer& tokenizer,
                const std::optional<std::filesystem::path>& cache);

  const Tokens& distinct() const { return distinct_; }
  /// Call `release` now and then while reading these.
  std::span<const uint32_t> numbers() const { return numbers_; }
  void release() const { mapping_->release(); }

  /// Calls `visit` with spans that make up `part` of the numbers, in bounded memory.
  template <class Visit>
  void walk(std::span<const uint32_t> part, Visit visit) const {
    mapping_->walk({reinterpret_cast<const char*>(part.data()), part.size_bytes()},
                   [&](std::string_view piece) { visit(as_numbers(piece)); });
  }

  /// Why a large file's numbers are in memory instead of the cache, or empty.
  const std::string& cache_obstacle() const { return cache_obstacle_; }

 private:
  static std::span<const uint32_t> as_numbers(std::string_view bytes) {
    return {reinterpret_cast<const uint32_t*>(bytes.data()), bytes.size() / sizeof(uint32_t)};
  }

  bool use_cache(const std::filesystem::path& path, const Tokenizer& tokenizer,
                 const std::filesystem::path& cache);
  bool adopt(int entry, std::string_view stamp, uint64_t source_digest);

  std::unique_ptr<MappedFile> mapping_;
  std::span<const uint32_t> numbers_;
  Tokens distinct_;
  std::string cache_obstacle_;
};

}  // namespace lmc
