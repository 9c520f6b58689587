#pragma once

#include <vector>

#include "compiler/scan/local/gpu/block_program.h"

namespace lmc {

/// When each scalar and statement of a program runs.
///
/// A scalar belongs to the outermost loop in which it can be computed. A loop's body falls into
/// phases with a barrier between them, and what one phase puts in an array, a later one reads. All
/// runs in the earliest phase that it can, so exchanges share their barriers.
class BlockSchedule {
 public:
  explicit BlockSchedule(const BlockProgram& program);

  /// All that the program needs, in order of definition.
  const std::vector<ScalarId>& live() const { return live_; }
  size_t loop_of(ScalarId id) const { return scalars_[id].loop; }
  /// Within its loop.
  int phase_of(ScalarId id) const { return scalars_[id].phase; }
  /// Whether it follows from its loop's carries.
  bool is_fed(ScalarId id) const { return scalars_[id].is_fed; }

  /// Of one iteration of each loop, without its inner loops.
  Extents count_instructions() const;

  using Phase = std::vector<const BlockProgram::Statement*>;
  const std::vector<Phase>& phases_of(size_t loop) const { return phases_[loop]; }
  /// The phase that writes the array.
  int phase_of_array(int64_t argument) const { return arrays_.at(argument).phase; }

 private:
  struct Time {
    size_t loop = 0;
    int phase = 0;
    bool is_fed = false;
  };

  void find_loops();
  void order(size_t loop);
  /// When all that the scalars take from that loop's own arrays and inner loops is there.
  Time time_of(const std::vector<ScalarId>& scalars, size_t loop) const;
  void note_writes(const BlockProgram::Statement& statement, const Time& time);

  const BlockProgram& program_;
  std::vector<ScalarId> live_;
  std::vector<Time> scalars_;
  std::map<int64_t, Time> arrays_;
  std::vector<std::vector<Phase>> phases_;
};

}  // namespace lmc
