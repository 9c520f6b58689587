#pragma once

#include "compiler/kernel/command.h"

namespace lmc {

/// Collects the work of one region in an order that defines before it uses, and puts each write
/// into a kernel that it can share: one that it reads from, or else one that computes some of the
/// same values.
class Grouping {
 public:
  /// A later call reads the `kept` buffers, so their values cannot stay in registers.
  Grouping(const Storage& storage, Buffers kept) : storage_(storage), kept_(std::move(kept)) {}

  void add(const Write& write);
  /// A command that fuses with nothing. It waits for earlier readers of what it writes.
  void add(Command command);

  /// The commands, in an order that can run.
  std::vector<Command> finish(bool is_loop_body);

 private:
  struct Group {
    Command command;
    std::set<size_t> predecessors;
    std::vector<Write> writes;  ///< empty for a command that came whole, or a group merged away
    std::optional<KernelBuilder> builder;
    bool is_merged = false;
    std::set<size_t> successors;
  };

  void note_links(size_t group);
  std::vector<size_t> readers_of(BufferId buffer) const;
  std::set<size_t> predecessors_of(const Buffers& reads, const Buffers& overwrites) const;
  bool reaches(size_t from, const std::set<size_t>& targets) const;
  std::vector<size_t> candidates(const Write& write, const KernelBuilder& alone,
                                 const std::set<size_t>& predecessors) const;
  std::optional<KernelBuilder> try_join(size_t group, const Write& write) const;
  void merge_into_only_successor(size_t group);
  void merge_all();
  void try_merge(size_t from, size_t into);
  std::optional<Command> command_of(size_t group) const;

  const Storage& storage_;
  Buffers kept_;
  std::vector<Group> groups_;
  std::map<BufferId, std::set<size_t>> writers_;
  Buffers overwritten_;
  // These and `successors` spare a search of all groups. They forget nothing, so check each hit.
  std::map<BufferId, std::set<size_t>> users_;
  std::map<const Definition*, std::set<size_t>> inliners_;
};

}  // namespace lmc
