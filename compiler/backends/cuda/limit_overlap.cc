#include "compiler/backends/cuda/limit_overlap.h"

#include <map>

#include "compiler/passes/pass.h"

namespace lmc {
namespace {

constexpr int64_t kMostLingeringBytes = 16 << 20;
constexpr int64_t kLeastBytes = 1 << 20;  // A smaller buffer is not worth a wait.

/// The commands that use each large scratch buffer, in order.
std::map<BufferId, std::vector<size_t>> find_uses(const std::vector<Command>& commands,
                                                  const Memory& memory) {
  std::map<BufferId, std::vector<size_t>> uses;
  for (size_t i = 0; i < commands.size(); ++i) {
    for (const Buffers* some : {&commands[i].reads, &commands[i].writes}) {
      for (const BufferId id : *some) {
        const Buffer& buffer = memory.buffers[id];
        if (buffer.section == Section::kScratch && buffer.bytes >= kLeastBytes)
          uses[id].push_back(i);
      }
    }
  }
  return uses;
}

void add_waits(std::vector<Command>& commands, const Memory& memory) {
  const auto uses = find_uses(commands, memory);
  std::map<size_t, std::vector<BufferId>> by_last_use;
  std::vector<bool> allocates(commands.size());
  for (const auto& [id, users] : uses) {
    allocates[users.front()] = true;
    by_last_use[users.back()].push_back(id);
  }
  Buffers dead;
  Buffers awaited;
  int64_t lingering_bytes = 0;
  bool awaits_second_half = false;  // which must not wait for the first
  for (size_t i = 0; i < commands.size(); ++i) {
    if (lingering_bytes > kMostLingeringBytes && !awaits_second_half) {
      awaited.merge(dead);
      lingering_bytes = 0;
    }
    if (commands[i].claims_gpu())
      awaits_second_half = commands[i].claim == Command::Claim::kFirstHalf;
    if (allocates[i]) commands[i].succeeds = awaited;
    for (const BufferId id : by_last_use[i]) {
      dead.insert(id);
      lingering_bytes += memory.buffers[id].bytes;
    }
  }
}

const RegisteredPass kPass({
    .name = "limit-overlap",
    .summary = "in a plan of two calls, have side work end before its memory is needed again",
    .run_on_commands = limit_overlap,
});

}  // namespace

void limit_overlap(Program& program, const CompileOptions& options) {
  if (options.later.empty()) return;
  for (Entry& entry : program.entries) add_waits(entry.commands, program.memory);
}

}  // namespace lmc
