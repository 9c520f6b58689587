#pragma once

#include <optional>
#include <set>
#include <vector>

#include "compiler/scan/local/gpu/block_program.h"

namespace lmc {

/// A task's loop, shared out over blocks that would otherwise be idle.
///
/// Each block first catches up: it runs the iterations before its stretch, but computes only the
/// carries. Where those are a small part of the work, the loop ends sooner, with the same bits and
/// with no exchange between blocks. Later stretches are shorter, so that all end together.
struct Stretches {
  /// What `starts` count in: that many make the whole loop.
  static constexpr int64_t kWhole = 1 << 16;

  size_t loop;
  std::vector<int64_t> starts;  ///< of each stretch, and then the loop's end
  double share;                 ///< of the time that one block would take
  BlockProgram catching_up;
  std::set<BufferId> reread;  ///< a block reads other stretches' parts of these

  int64_t count() const { return std::ssize(starts) - 1; }

  /// Nothing if they would gain little.
  static std::optional<Stretches> of(const BlockProgram& program, int64_t multiprocessors);
};

}  // namespace lmc
