#pragma once

#include <cstdint>
#include <vector>

#include "tools/training/decoding/continuation.h"
#include "tools/training/session/session.h"

namespace lmc {

struct Sampling {
  int64_t lines;
  int64_t max_tokens;
  double temperature;
  int64_t top_k;
  double top_p;

  /// Draws tokens until that many lines have ended. Runs the entry points `predict` and `sample`.
  Continuation run(Session& session, const std::vector<int32_t>& prompt,
                   const Vocabulary& vocabulary) const;
};

}  // namespace lmc
