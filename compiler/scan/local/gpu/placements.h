#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <unordered_map>

#include "compiler/analysis/dataflow.h"
#include "compiler/ir/rewrite.h"
#include "compiler/scan/local/gpu/layout.h"

namespace lmc {

/// Where a value lies in a block's registers.
struct InRegisters {
  ThreadLayout layout;
  /// Threads that differ in these bits each have a part of every element, still to be folded.
  uint32_t pending = 0;
};

/// Chooses a layout for each value of a nest's task. No result depends on the choice: a thread gets
/// an element that it lacks through shared memory.
class Placements {
 public:
  Placements(Region& task, const ScanChoice& choice);

  int64_t threads() const { return threads_; }
  /// Whether tensor cores run any matmul.
  bool has_tiles() const { return has_tiles_; }
  /// Whole warps.
  int64_t workers() const {
    return has_tiles_ ? threads_ : std::max<int64_t>(state_.bits() + 1, kLanes);
  }
  /// Whether the region is the body of a step, or lies within one.
  bool is_step(const Region& region) const;
  bool is_used_once(Value value) const;

  /// In which to compute the value there.
  ThreadLayout of(Value value, const Region& where);
  /// See is_held.
  InRegisters of_held(Value value);
  /// In which to compute a value that only goes to memory or to an accumulator. If it adds up sums,
  /// they need not be finished first.
  InRegisters of_terms(Value value, const Region& where);

  /// Whether threads should share the value, rather than each compute the elements that it needs.
  bool is_worth_sharing(Value value) const { return shared_.contains(value); }

 private:
  std::optional<InRegisters> follow(Value value, bool wants_pending);
  std::optional<InRegisters> follow_operands(const Node& node, bool wants_pending);
  InRegisters of_carry(Scan scan, size_t index);
  ThreadLayout by_shape(const Shape& shape) const;
  void find_shared_values();

  Region& task_;
  int64_t threads_;
  ThreadLayout state_;  // of the largest value of a step
  bool has_tiles_ = false;
  Users users_;
  ValueSet shared_;
  std::array<std::unordered_map<Value, std::optional<InRegisters>>, 2> followed_;
};

/// Whether no formula gives it: a carry, a final carry, or the result of a reduction or a matmul.
bool is_held(Value value);

}  // namespace lmc
