#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/ops/contraction.h"

namespace lmc {

/// What `einsum` reads from an equation. The axes under "..." have digits, counted from the last.
struct Subscripts {
  std::vector<Factor> operands;
  std::string result;

  /// Throws Error if it does not fit the operands' ranks.
  Subscripts(std::string_view text, const Values& values);
};

}  // namespace lmc
