#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/text/passage.h"
#include "tools/training/session/session.h"

namespace lmc {

/// A text as a vocabulary's ids. It holds little memory, however long it is.
class TokenStream {
 public:
  /// Warns if the vocabulary lacks many of the tokens.
  TokenStream(Passage text, const Vocabulary& vocabulary);

  const std::string& name() const { return text_.name; }
  int64_t size() const { return text_.size(); }
  int32_t operator[](int64_t index) const { return ids_[text_.numbers[index]]; }
  /// Tokens that the vocabulary lacks, and that read as <unk>.
  int64_t unknown() const { return unknown_; }
  /// A hash of the ids, which takes a pass over them.
  uint64_t checksum() const;
  /// Gives back the memory that reading has taken so far.
  void release() const { text_.file->release(); }

  /// Throws Error unless it can be cut into `batch` runs that each predict `steps` tokens.
  void require(int64_t steps, int64_t batch, std::string_view purpose) const;

 private:
  Passage text_;
  std::vector<int32_t> ids_;  // for each of the file's distinct tokens
  int64_t unknown_ = 0;
};

/// A stream cut into contiguous runs, one to a column, and walked in windows that fill a tensor
/// of [steps + 1, batch] tokens. Each window starts on the last row of the one before.
class Windows {
 public:
  Windows(const TokenStream& text, const lmc_tensor_info& tensor);

  int64_t steps() const { return tensor_.shape[0] - 1; }
  int64_t batch() const { return tensor_.shape[1]; }
  /// The rows to predict: all but the first.
  int64_t length() const { return length_; }
  /// Writes the window that starts at this row. Rows past the end hold id 0.
  void write_from(Session& session, int64_t row) const;
  void write(Session& session, int64_t index) const { write_from(session, index * steps()); }

 private:
  void read_rows(int64_t first) const;

  const TokenStream& text_;
  const lmc_tensor_info& tensor_;
  int64_t length_;
  // Many windows are read at once, which keeps page faults out of most steps.
  mutable std::vector<int32_t> rows_;
  mutable int64_t first_row_ = 0;
};

/// Runs "validate" or "evaluate" over a whole stream, from a cleared state.
double measure_perplexity(Session& session, const std::string& entry, const TokenStream& text);

}  // namespace lmc
