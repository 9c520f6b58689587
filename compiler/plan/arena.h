#pragma once

#include <array>

#include "compiler/kernel/program.h"

namespace lmc {

/// The size of each section.
using ArenaSizes = std::array<int64_t, 3>;

/// Gives every buffer of a scheduled program its offset.
///
/// Two scratch buffers share bytes if every use of one is sure to be done before any use of the
/// other starts, on whatever lanes they run. Entry points never overlap, so they share all of it.
ArenaSizes plan_arena(Program& program);

/// As in schema/plan.fbs.
struct Layout {
  struct Placement {
    BufferId buffer;
    std::vector<uint32_t> above;
  };
  std::vector<Placement> placements;
  uint32_t cleared = 0;
};

struct CallLayouts {
  Layout saved;
  std::vector<Layout> workspaces;  ///< of each entry point
};

/// The same for a stateless program. It says only which buffer lies above which, and the runtime
/// works out the offsets.
CallLayouts lay_out_calls(const Program& program);

}  // namespace lmc
