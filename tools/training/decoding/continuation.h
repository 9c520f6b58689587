#pragma once

#include <cstdint>
#include <vector>

namespace lmc {

/// Tokens that follow a prompt.
struct Continuation {
  std::vector<int32_t> ids;
  double log_probability = 0;
};

}  // namespace lmc
