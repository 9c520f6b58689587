#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "tools/training/tasks/task.h"

namespace lmc {

/// How one set of weights does on held-out data.
struct Outcome {
  Figures valid;
  Figures test;
};

struct RunResult {
  /// That of the weights that the folder means.
  const Outcome& outcome() const { return best ? *best : last; }

  std::filesystem::path folder;
  Outcome last;
  std::optional<Outcome> best;        ///< unless the last weights are the best
  std::optional<int64_t> best_epoch;  ///< where that is known
  int64_t steps = 0;
  double seconds = 0;
  std::string items;  ///< what a batch holds, in the plural
  double items_per_second = 0;
  Placement placement;
  int64_t ranks = 1;
};

/// A few lines for a person.
std::string to_text(const RunResult& result);
std::string to_json(const RunResult& result);

}  // namespace lmc
