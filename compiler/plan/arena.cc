#include "compiler/plan/arena.h"

#include <algorithm>
#include <bit>

namespace lmc {
namespace {

constexpr int64_t kAlignment = 256;

using Uses = std::map<BufferId, std::vector<size_t>>;

Uses find_uses(const Entry& entry) {
  Uses uses;
  for (size_t i = 0; i < entry.commands.size(); ++i) {
    for (BufferId buffer : entry.commands[i].reads) uses[buffer].push_back(i);
    for (BufferId buffer : entry.commands[i].writes) uses[buffer].push_back(i);
  }
  return uses;
}

bool ends_before(const std::vector<size_t>& a, const std::vector<size_t>& b, const Entry& entry) {
  return a.back() < b.front() && std::ranges::all_of(b, [&](size_t later) {
           const Predecessors& done = entry.commands[later].follows;
           return std::ranges::all_of(a, [&](size_t earlier) { return done.contains(earlier); });
         });
}

bool may_meet(const std::vector<size_t>& a, const std::vector<size_t>& b, const Entry& entry) {
  return !ends_before(a, b, entry) && !ends_before(b, a, entry);
}

int64_t end_of(const Buffer& buffer) { return round_up(buffer.offset + buffer.bytes, kAlignment); }

void move_to_lowest_gap(Buffer& buffer, std::vector<const Buffer*> rivals) {
  std::ranges::sort(rivals, {}, &Buffer::offset);
  for (const Buffer* rival : rivals) {
    if (rival->offset >= end_of(buffer)) break;
    buffer.offset = std::max(buffer.offset, end_of(*rival));
  }
}

/// The commands that may run while a buffer holds its value. Two buffers cannot meet unless their
/// spans do, which spares most comparisons.
struct Span {
  size_t first;
  size_t last;
};

Span span_of(const std::vector<size_t>& uses, const Entry& entry) {
  Span span{uses.back(), uses.back()};
  for (size_t i : uses) span.first = std::min(span.first, entry.commands[i].follows.settled());
  return span;
}

/// Finds buffers by their spans. Those of like length lie together, so that a search need look
/// only a little way back among the short ones.
class SpanIndex {
 public:
  void add(Span span, BufferId id) {
    by_reach_[std::bit_ceil(span.last - span.first)].insert({span.first, {span.last, id}});
  }

  std::vector<BufferId> overlapping(Span span) const {
    std::vector<BufferId> found;
    for (const auto& [reach, by_first] : by_reach_) {
      for (auto other = by_first.lower_bound(span.first - std::min(span.first, reach));
           other != by_first.end() && other->first <= span.last; ++other) {
        if (other->second.last >= span.first) found.push_back(other->second.id);
      }
    }
    return found;
  }

 private:
  struct Placed {
    size_t last;
    BufferId id;
  };
  std::map<size_t, std::multimap<size_t, Placed>> by_reach_;
};

std::vector<BufferId> used_in(Section section, const Uses& uses,
                              const std::vector<Buffer>& buffers) {
  std::vector<BufferId> ids;
  for (const auto& use : uses) {
    if (buffers[use.first].section == section) ids.push_back(use.first);
  }
  return ids;
}

// Largest first, each into the lowest gap among the buffers that it may meet.
int64_t place_scratch(const Entry& entry, const Uses& uses, std::vector<Buffer>& buffers) {
  std::vector<BufferId> pending = used_in(Section::kScratch, uses, buffers);
  std::ranges::stable_sort(pending, std::greater(), [&](BufferId id) { return buffers[id].bytes; });

  SpanIndex placed;
  int64_t size = 0;
  for (BufferId id : pending) {
    const std::vector<size_t>& own = uses.at(id);
    const Span span = span_of(own, entry);
    std::vector<const Buffer*> rivals;
    for (BufferId other : placed.overlapping(span)) {
      if (may_meet(own, uses.at(other), entry)) rivals.push_back(&buffers[other]);
    }
    move_to_lowest_gap(buffers[id], std::move(rivals));
    placed.add(span, id);
    size = std::max(size, end_of(buffers[id]));
  }
  return size;
}

// Those that need zeros come first, so that one fill clears them.
Layout in_a_row(std::vector<BufferId> ids, const std::vector<Buffer>& buffers) {
  const auto rest =
      std::ranges::stable_partition(ids, [&](BufferId id) { return buffers[id].needs_zeros; });
  Layout layout{.cleared = static_cast<uint32_t>(rest.begin() - ids.begin())};
  for (uint32_t i = 0; i < ids.size(); ++i)
    layout.placements.push_back({ids[i], i == 0 ? std::vector<uint32_t>() : std::vector{i - 1}});
  return layout;
}

// Scratch buffers keep the order that an arena would give them, on top of all the others.
Layout workspace_of(const Entry& entry, std::vector<Buffer> buffers) {
  const Uses uses = find_uses(entry);
  Layout layout = in_a_row(used_in(Section::kState, uses, buffers), buffers);
  const auto first = static_cast<uint32_t>(layout.placements.size());
  place_scratch(entry, uses, buffers);
  std::vector<BufferId> scratch = used_in(Section::kScratch, uses, buffers);
  std::ranges::stable_sort(scratch, {}, [&](BufferId id) { return buffers[id].offset; });
  for (const BufferId id : scratch) {
    std::vector<uint32_t> above;
    std::vector<bool> is_below(layout.placements.size());
    for (auto i = static_cast<uint32_t>(is_below.size()); i-- > first;) {
      const Layout::Placement& other = layout.placements[i];
      if (!is_below[i]) {
        if (!may_meet(uses.at(id), uses.at(other.buffer), entry)) continue;
        above.push_back(i);
      }
      for (const uint32_t lower : other.above) is_below[lower] = true;
    }
    if (above.empty() && first > 0) above = {first - 1};
    layout.placements.push_back({id, std::move(above)});
  }
  return layout;
}

}  // namespace

CallLayouts lay_out_calls(const Program& program) {
  const std::vector<Buffer>& buffers = program.memory.buffers;
  const Uses forward = find_uses(program.entries.front());
  CallLayouts layouts{in_a_row(used_in(Section::kSaved, forward, buffers), buffers)};
  for (const Entry& entry : program.entries)
    layouts.workspaces.push_back(workspace_of(entry, buffers));
  return layouts;
}

ArenaSizes plan_arena(Program& program) {
  std::vector<Buffer>& buffers = program.memory.buffers;
  ArenaSizes sizes{};
  Buffers needed{Memory::kFaultBuffer};
  for (const Tensor& tensor : program.tensors) {
    needed.insert(tensor.buffer);
    if (tensor.binding) needed.insert(tensor.binding->strides);
  }
  for (const Entry& entry : program.entries) {
    const Uses uses = find_uses(entry);
    for (const auto& use : uses) needed.insert(use.first);
    int64_t& scratch = sizes[static_cast<size_t>(Section::kScratch)];
    scratch = std::max(scratch, place_scratch(entry, uses, buffers));
  }
  for (size_t id = 0; id < buffers.size(); ++id) {
    Buffer& buffer = buffers[id];
    if (!needed.contains(static_cast<BufferId>(id))) {
      buffer.size = buffer.bytes = 0;  // Fusion kept its value in registers.
    } else if (buffer.section != Section::kScratch) {
      int64_t& size = sizes[static_cast<size_t>(buffer.section)];
      buffer.offset = size;
      size = end_of(buffer);
    }
  }
  return sizes;
}

}  // namespace lmc
