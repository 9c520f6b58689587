#pragma once

#include <optional>

#include "compiler/analysis/node_kinds.h"
#include "compiler/scan/local/gpu/block_program.h"
#include "compiler/scan/local/gpu/placements.h"

namespace lmc {

/// A value in registers: one scalar for each that its layout has.
struct Held : InRegisters {
  std::vector<ScalarId> scalars;
  Reducer reducer{"{0} + {1}", 0};  ///< folds what is pending
};

/// Held values in an array, one in each slot. They lie thread by thread, so that no bank is hit
/// twice, and each warp's part of an element has its own place.
struct Shelf {
  int argument;
  ThreadLayout layout;
  uint32_t parts;  ///< the pending bits that tell warps apart
  Reducer reducer;
  int64_t gap = 0;  ///< after each slot

  int64_t slot_elements() const;
};

/// The scalars that say which elements a thread has, and that pass elements between threads.
class Threads {
 public:
  Threads(ScalarGraph& graph, ScalarId thread, ScalarId worker)
      : graph_(graph), thread_(thread), worker_(worker) {}

  /// The element in a register. One past an axis's end repeats the last.
  Indices element_in(const ThreadLayout& layout, int64_t number);
  /// The register that has the element in every thread, if there is one.
  std::optional<int64_t> register_of(const ThreadLayout& layout, const Indices& at);
  /// Whether the register is not past the end of those axes. Nothing if it never is.
  std::optional<ScalarId> is_inside(const ThreadLayout& layout, int64_t number, const Axes& axes);
  /// Whether this thread is the one that stores the register's element.
  std::optional<ScalarId> owns(const ThreadLayout& layout, int64_t number);
  /// Whether those bits of the thread's number are 0.
  std::optional<ScalarId> is_first_in(uint32_t bits);

  /// One register, folded over the lanes of its warp.
  ScalarId finished(const Held& held, int64_t number);
  /// Folds over lanes as well, but each lane finishes only some of the elements.
  std::vector<BlockProgram::Write> shelve(const Held& held, const Shelf& shelf, const Index& slot);
  ScalarId fetch(const Shelf& shelf, const Index& slot, const Indices& at);

 private:
  Index digit(ScalarId number, uint32_t bits);
  Index run_in(const ThreadLayout& layout, size_t axis, int64_t place);
  Index index_in(const ThreadLayout& layout, size_t axis, int64_t place);
  std::optional<ScalarId> both(std::optional<ScalarId> a, std::optional<ScalarId> b);
  ScalarId fold(const Reducer& reducer, ScalarId a, ScalarId b);
  ScalarId from_lane(ScalarId value, uint32_t bit);

  ScalarGraph& graph_;
  ScalarId thread_;
  ScalarId worker_;
};

}  // namespace lmc
