#pragma once

#include <cstdint>
#include <vector>

#include "tools/training/decoding/continuation.h"
#include "tools/training/session/session.h"

namespace lmc {

struct BeamSearch {
  int64_t width;
  int64_t max_tokens;
  int32_t end_of_line;

  /// The likeliest end of the prompt's line that the search finds, with its <eos>. If none ends
  /// within `max_tokens`, the likeliest start. Runs the entry point `beam`.
  Continuation run(Session& session, const std::vector<int32_t>& prompt) const;
};

}  // namespace lmc
