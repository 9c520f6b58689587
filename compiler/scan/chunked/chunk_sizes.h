#pragma once

#include "compiler/scan/chunked/linear_form.h"
#include "compiler/target/target.h"

namespace lmc {

/// How much of a linear form one thread block takes at a time.
struct ChunkSizes {
  /// Throws Unfit if a block has no room for it.
  ChunkSizes(const LinearForm& form, const Target& target);

  /// The matrices that record_squares gives.
  int64_t squares() const { return (has_vector_decay ? queries * outers : 0) + feedbacks; }
  /// Of the forward pass, roughly.
  double microseconds(int64_t blocks, int64_t steps, const Target& target) const;

  bool has_vector_decay;
  int64_t outers;
  int64_t feedbacks;
  int64_t queries;  ///< of reads and feedbacks
  int64_t keys;
  int64_t columns;  ///< of the state, in one block
  int64_t length;   ///< of a chunk

 private:
  int64_t levels() const;
  int64_t matrix_bytes() const;
};

}  // namespace lmc
