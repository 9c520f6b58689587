#pragma once

#include <set>

#include "compiler/kernel/elements.h"
#include "compiler/kernel/storage.h"

namespace lmc {

/// Elementwise work and reductions in one pass. Both emitters take this form:
///
///   for each point of `parallel`:
///     for each level: run the loops that hold reductions of that level
///     do the stores, each in its loop or in none
///
/// A softmax is one kernel: its rows are parallel, and its loop runs for the maximum, for the sum
/// and for the stores.
struct Kernel {
  struct Loop {
    std::vector<ScalarId> variables;
    std::vector<Store> stores;
  };

  ScalarGraph graph;
  std::vector<ScalarId> parallel;
  std::vector<Loop> loops;
  std::vector<Store> stores;  ///< one for each point
  /// Whether neighbours in memory belong to one point's loop, rather than to neighbouring points.
  bool reduces_rows = false;

  Shape extents(const std::vector<ScalarId>& variables) const;
  std::vector<Store> all_stores() const;
  /// The scalars that reach a store, in order of definition.
  std::vector<ScalarId> live_scalars() const;
  /// The live reductions of each level, by loop.
  std::vector<std::map<int64_t, std::vector<ScalarId>>> reductions() const;
};

/// table[row(update), column] += value(update, column), for the updates in order.
struct Scatter {
  ScalarGraph graph;
  ScalarId update;
  ScalarId column;
  ScalarId row;
  ScalarId value;
  int table;

  static Scatter of(const Node& scatter_add, const Storage& storage);
};

/// A part of a value that goes to memory.
struct Write {
  enum class Kind {
    kDefines,     ///< fills the value's own home
    kCopies,      ///< fills memory that nothing has read yet
    kOverwrites,  ///< replaces a global or a carry, whose old value others may read
  };
  Kind kind;
  Value value;
  Extents origin;  ///< of the part, within the value
  View destination;
  std::optional<View> staged;  ///< a copy of the part, to read in place of the value
};

/// Gathers writes into one kernel.
class KernelBuilder : private ElementBuilder {
 public:
  explicit KernelBuilder(const Storage& storage)
      : ElementBuilder(storage.memory()), storage_(&storage) {}

  /// False if the write does not fit the kernel's iteration space, or if one thread would need
  /// what another writes. The builder is then spoiled, so try a write on a copy.
  /// Unless `keep` is set, the value only stays in registers for the writes that follow.
  bool add(const Write& write, bool keep = true);

  const std::vector<Argument>& arguments() const { return graph_.arguments(); }
  /// The values that it computes, rather than reads.
  const std::set<const Definition*>& inlined() const { return inlined_; }
  Kernel finish() const;

 private:
  std::optional<ScalarId> leaf(Value value, const Indices& at) override;
  ScalarId reduction(const Node& node, const Indices& at);
  int loop_over(const Shape& extents);
  Indices spread(const std::vector<ScalarId>& variables, const Shape& extents) const;
  bool is_race_free() const;

  const Storage* storage_;
  Kernel kernel_;
  bool is_started_ = false;
  bool is_spoiled_ = false;
  std::set<BufferId> defined_;
  std::set<BufferId> overwritten_;
  std::set<const Definition*> inlined_;
};

}  // namespace lmc
