#include "compiler/kernel/grouping.h"

#include <algorithm>

#include "support/error.h"

namespace lmc {
namespace {

// "kernel %logits, %loss"
std::string label_of(const std::vector<std::string>& names) {
  constexpr size_t kShown = 3;
  std::vector<std::string> distinct;
  for (const std::string& name : names) {
    if (std::ranges::find(distinct, name) == distinct.end()) distinct.push_back(name);
  }
  const size_t hidden = distinct.size() - std::min(distinct.size(), kShown);
  distinct.resize(distinct.size() - hidden);
  return strf("kernel {}{}", join(distinct, ", "), hidden ? strf(" and {} more", hidden) : "");
}

template <class Index>
const std::set<size_t>& listed(const Index& index, const typename Index::key_type& key) {
  static const std::set<size_t> none;
  const auto found = index.find(key);
  return found == index.end() ? none : found->second;
}

}  // namespace

void Grouping::add(const Write& write) {
  KernelBuilder alone(storage_);
  if (!alone.add(write)) throw InternalError("no kernel can write {}", write.value);
  Command uses;
  uses.note_arguments(alone.arguments());
  const BufferId buffer = write.destination.base.buffer;
  const bool overwrites = write.kind == Write::Kind::kOverwrites;
  std::set<size_t> predecessors =
      predecessors_of(uses.reads, overwrites ? Buffers{buffer} : Buffers{});

  size_t chosen = groups_.size();
  for (size_t candidate : candidates(write, alone, predecessors)) {
    // Joining a group that something else we wait for follows would make a cycle.
    if (reaches(candidate, predecessors)) continue;
    if (std::optional<KernelBuilder> joined = try_join(candidate, write)) {
      alone = std::move(*joined);
      chosen = candidate;
      break;
    }
  }
  if (chosen == groups_.size()) groups_.emplace_back();

  Group& group = groups_[chosen];
  predecessors.erase(chosen);
  group.predecessors.merge(predecessors);
  group.command.note_arguments(alone.arguments());
  group.builder = std::move(alone);
  group.writes.push_back(write);
  note_links(chosen);
  if (overwrites) {
    overwritten_.insert(buffer);
  } else {
    writers_[buffer].insert(chosen);
  }
}

void Grouping::add(Command command) {
  std::set<size_t> predecessors = predecessors_of(command.reads, command.writes);
  // Ranks fuse in different ways, and must still come to their collectives in one order.
  for (size_t i = 0; is_collective(command) && i < groups_.size(); ++i) {
    if (is_collective(groups_[i].command)) predecessors.insert(i);
  }
  for (BufferId buffer : command.writes) writers_[buffer].insert(groups_.size());
  groups_.push_back({std::move(command), std::move(predecessors)});
  note_links(groups_.size() - 1);
}

void Grouping::note_links(size_t index) {
  const Group& group = groups_[index];
  for (size_t predecessor : group.predecessors) groups_[predecessor].successors.insert(index);
  for (BufferId buffer : group.command.reads) users_[buffer].insert(index);
  for (BufferId buffer : group.command.writes) users_[buffer].insert(index);
  if (!group.builder) return;
  for (const Definition* value : group.builder->inlined()) inliners_[value].insert(index);
}

std::vector<size_t> Grouping::readers_of(BufferId buffer) const {
  std::vector<size_t> readers;
  for (size_t user : listed(users_, buffer)) {
    if (groups_[user].command.reads.contains(buffer)) readers.push_back(user);
  }
  return readers;
}

std::set<size_t> Grouping::predecessors_of(const Buffers& reads, const Buffers& overwrites) const {
  std::set<size_t> found;
  for (BufferId buffer : reads) {
    for (size_t writer : listed(writers_, buffer)) found.insert(writer);
  }
  for (BufferId buffer : overwrites) {
    for (size_t reader : readers_of(buffer)) found.insert(reader);
  }
  return found;
}

// Whether one of the targets follows `from`.
bool Grouping::reaches(size_t from, const std::set<size_t>& targets) const {
  std::vector<size_t> pending(targets.begin(), targets.end());
  std::vector<bool> seen(groups_.size());
  while (!pending.empty()) {
    const Group& group = groups_[pending.back()];
    pending.pop_back();
    for (size_t predecessor : group.predecessors) {
      if (predecessor == from) return true;
      if (!seen[predecessor]) pending.push_back(predecessor);
      seen[predecessor] = true;
    }
  }
  return false;
}

std::vector<size_t> Grouping::candidates(const Write& write, const KernelBuilder& alone,
                                         const std::set<size_t>& predecessors) const {
  std::vector<size_t> producers;
  std::vector<size_t> siblings;
  std::set<size_t, std::greater<>> near(predecessors.begin(), predecessors.end());
  for (size_t user : listed(users_, write.destination.base.buffer)) near.insert(user);
  for (const Definition* value : alone.inlined()) {
    for (size_t inliner : listed(inliners_, value)) near.insert(inliner);
  }
  for (size_t i : near) {
    const Group& group = groups_[i];
    if (!group.builder) continue;
    if (predecessors.contains(i)) {
      producers.push_back(i);
    } else if (overlap(alone.inlined(), group.builder->inlined()) ||
               group.command.writes.contains(write.destination.base.buffer)) {
      siblings.push_back(i);
    }
  }
  producers.insert(producers.end(), siblings.begin(), siblings.end());
  return producers;
}

std::optional<KernelBuilder> Grouping::try_join(size_t group, const Write& write) const {
  KernelBuilder joined = *groups_[group].builder;
  if (!joined.add(write)) return std::nullopt;
  // Computing a value again must not read what another kernel has replaced by then.
  for (const Argument& argument : joined.arguments()) {
    const BufferId buffer = argument.address.buffer;
    if (argument.is_read && !argument.is_written && overwritten_.contains(buffer) &&
        !groups_[group].command.reads.contains(buffer)) {
      return std::nullopt;
    }
  }
  return joined;
}

// A write joins one kernel at most. This brings in its other producers: the sums of a norm, say.
void Grouping::merge_into_only_successor(size_t group) {
  const std::set<size_t>& successors = groups_[group].successors;
  const auto follows = [&](size_t other) { return groups_[other].predecessors.contains(group); };
  if (std::ranges::count_if(successors, follows) != 1) return;
  try_merge(group, *std::ranges::find_if(successors, follows));
}

// A loop runs its commands one by one, so there any launch that can be saved should be.
void Grouping::merge_all() {
  for (size_t from = 0; from < groups_.size(); ++from) {
    for (size_t into = 0; into < groups_.size(); ++into) {
      const std::set<size_t>& before = groups_[from].predecessors;
      const bool is_in_order = from != into && !before.contains(into) && !reaches(into, before);
      if (is_in_order && !reaches(from, groups_[into].predecessors)) try_merge(from, into);
    }
  }
}

void Grouping::try_merge(size_t from, size_t into) {
  Group& source = groups_[from];
  Group& target = groups_[into];
  if (!source.builder || !target.builder) return;
  KernelBuilder merged = *source.builder;
  if (!std::ranges::all_of(target.writes, [&](const Write& write) { return merged.add(write); })) {
    return;
  }
  Command uses;
  uses.note_arguments(merged.arguments());
  const auto is_known = [&](BufferId buffer) {
    return source.command.reads.contains(buffer) || target.command.reads.contains(buffer);
  };
  if (!std::ranges::all_of(uses.reads, is_known)) return;

  target.command = std::move(uses);
  target.builder = std::move(merged);
  target.writes.insert(target.writes.begin(), source.writes.begin(), source.writes.end());
  target.predecessors.erase(from);
  target.predecessors.merge(source.predecessors);
  for (size_t other : source.successors) {
    if (groups_[other].predecessors.erase(from) == 0) continue;
    groups_[other].predecessors.insert(into);
    target.successors.insert(other);
  }
  source = {.is_merged = true};
  note_links(into);
}

// The kernel is built once more, now that it is known which values no one else reads.
std::optional<Command> Grouping::command_of(size_t index) const {
  const Group& group = groups_[index];
  if (group.is_merged) return std::nullopt;
  if (!group.builder) return group.command;
  KernelBuilder builder(storage_);
  std::vector<std::string> names;
  for (const Write& write : group.writes) {
    const BufferId buffer = write.destination.base.buffer;
    const bool keep = write.kind != Write::Kind::kDefines || kept_.contains(buffer) ||
                      !readers_of(buffer).empty();
    if (!builder.add(write, keep)) throw InternalError("{} left its kernel", write.value);
    if (keep) names.push_back(storage_.memory().buffers[buffer].name);
  }
  if (names.empty()) return std::nullopt;
  Command command{label_of(names), Launch{{builder.finish()}}};
  command.note_arguments(builder.arguments());
  return command;
}

std::vector<Command> Grouping::finish(bool is_loop_body) {
  for (size_t i = groups_.size(); i-- > 0;) merge_into_only_successor(i);
  if (is_loop_body) merge_all();

  std::vector<Command> commands;
  std::vector<bool> is_placed(groups_.size());
  const auto is_ready = [&](size_t i) {
    return !is_placed[i] &&
           std::ranges::all_of(groups_[i].predecessors, [&](size_t p) { return is_placed[p]; });
  };
  for (size_t placed = 0, first_left = 0; placed < groups_.size(); ++placed) {
    while (is_placed[first_left]) ++first_left;
    size_t next = first_left;
    while (next < groups_.size() && !is_ready(next)) ++next;
    if (next == groups_.size()) throw InternalError("fusion made a cycle");
    is_placed[next] = true;
    if (std::optional<Command> command = command_of(next)) commands.push_back(std::move(*command));
  }
  return commands;
}

}  // namespace lmc
