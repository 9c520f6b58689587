#include "tools/training/text/token_stream.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "runtime/text/digest.h"
#include "support/error.h"
#include "tools/compiling/model/kinds/skipping_entry.h"
#include "tools/training/text/unknown_tokens.h"

namespace lmc {
namespace {

const lmc_tensor_info& checked_matrix(const lmc_tensor_info& tensor) {
  if (tensor.rank != 2 || tensor.shape[0] < 2 || tensor.shape[1] < 1) {
    throw Error("'{}' must have the shape [steps + 1, batch] in a language model", tensor.name);
  }
  return tensor;
}

}  // namespace

TokenStream::TokenStream(Passage text, const Vocabulary& vocabulary) : text_(std::move(text)) {
  TokenCounts unknown;
  for (const TokenCount& counted : text_.count_tokens()) {
    ids_.push_back(vocabulary.id(counted.token));
    if (counted.count == 0 || vocabulary.contains(counted.token)) continue;
    unknown.push_back(counted);
    unknown_ += counted.count;
  }
  warn_of_unknown_tokens(std::move(unknown), size(), name());
}

uint64_t TokenStream::checksum() const {
  Digest digest;
  std::vector<int32_t> ids;
  text_.file->walk(text_.numbers, [&](std::span<const uint32_t> numbers) {
    ids.resize(numbers.size());
    std::ranges::transform(numbers, ids.begin(), [&](uint32_t number) { return ids_[number]; });
    digest.add({reinterpret_cast<const char*>(ids.data()), ids.size() * sizeof(int32_t)});
  });
  return digest.value();
}

void TokenStream::require(int64_t steps, int64_t batch, std::string_view purpose) const {
  if (size() / batch > steps) return;
  // A double, since --dim takes extents whose product no integer holds.
  const double needed = (static_cast<double>(steps) + 1) * static_cast<double>(batch);
  throw Error(
      "too little text: {} has {} tokens, but {} needs at least {:.0f}\n  to fix: give more text{}",
      name(), size(), purpose, needed, batch > 1 ? ", or a smaller --dim batch=N" : "");
}

Windows::Windows(const TokenStream& text, const lmc_tensor_info& tensor)
    : text_(text), tensor_(checked_matrix(tensor)), length_(text.size() / batch() - 1) {}

void Windows::write_from(Session& session, int64_t row) const {
  const int64_t rows_held = std::ssize(rows_) / batch();
  if (row < first_row_ || row + steps() >= first_row_ + rows_held) read_rows(row);
  session.write_tokens(tensor_, &rows_[(row - first_row_) * batch()]);
}

void Windows::read_rows(int64_t first) const {
  constexpr int64_t kIdsAtOnce = 1 << 20;
  // The system may map megabytes around a column, so a long text is released after each one.
  constexpr int64_t kLongText = 1 << 22;
  const int64_t wanted = kIdsAtOnce / batch() + steps() + 1;
  const int64_t rows = std::clamp<int64_t>(length_ + 1 - first, 0, wanted);
  first_row_ = first;
  rows_.assign(std::min(rows + steps() + 1, wanted) * batch(), 0);
  for (int64_t column = 0; column < batch(); ++column) {
    for (int64_t row = 0; row < rows; ++row) {
      rows_[row * batch() + column] = text_[column * (length_ + 1) + first + row];
    }
    if (text_.size() > kLongText) text_.release();
  }
}

double measure_perplexity(Session& session, const std::string& entry, const TokenStream& text) {
  const Windows windows(text, session.tensor((entry + ".tokens").c_str()));
  const std::string length = entry + ".length";
  const std::string skip = entry + kSkipSuffix;
  const Shard turns = session.has_entry(skip) ? session.world().self() : Shard();
  session.reset_state(entry + ".");
  for (int64_t index = 0, left = windows.length(); left > 0; ++index, left -= windows.steps()) {
    if (index % turns.ranks == 0) session.throw_if_interrupted();
    windows.write(session, index);
    if (index == 0 || left < windows.steps()) {
      session.write_scalar(length.c_str(), std::min(left, windows.steps()));
    }
    session.run((index % turns.ranks == turns.rank ? entry : skip).c_str());
  }
  double loss = session.read_scalar((entry + ".loss_sum").c_str());
  if (turns.ranks > 1) session.world().sum({&loss, 1}, "the evaluation");
  return std::exp(loss / static_cast<double>(windows.length() * windows.batch()));
}

}  // namespace lmc
