#include "compiler/backends/cuda/start_early.h"

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/passes/pass.h"

namespace lmc {
namespace {

// Only on the chain: a kernel that waits holds multiprocessors. A persistent kernel does not wait
// before it uses its mailboxes, so it must not follow itself, as it could in a loop.
void mark_early_starts(std::vector<Command>& commands) {
  for (Command& command : commands) {
    if (command.lane != 0) continue;
    command.starts_early = true;
    if (auto* loop = std::get_if<Loop>(&command.action); loop && !command.claims_gpu()) {
      mark_early_starts(loop->body);
    }
  }
}

// An early start needs a kernel before it, and NCCL may enqueue a copy instead.
void forbid_early_starts(std::vector<Command>& commands) {
  std::map<int, bool> lane_ends_in_collective;
  for (Command& command : commands) {
    const bool is_next =
        std::exchange(lane_ends_in_collective[command.lane], is_collective(command));
    if (is_next ||
        std::ranges::any_of(command.after, [&](size_t i) { return is_collective(commands[i]); })) {
      command.starts_early = false;
      if (auto* loop = std::get_if<Loop>(&command.action)) {
        for_each_command(loop->body, [](Command& inner) { inner.starts_early = false; });
      }
    }
  }
}

// Before a stateless call comes the caller's work, which may still be writing its inputs.
void forbid_first_start(std::vector<Command>& commands) {
  const auto first = std::ranges::find(commands, 0, &Command::lane);
  if (first == commands.end()) return;
  first->starts_early = false;
  if (auto* loop = std::get_if<Loop>(&first->action)) forbid_first_start(loop->body);
}

const RegisteredPass kPass({
    .name = "start-early",
    .summary = "on a GPU, launch the chain's kernels before their predecessors end",
    .run_on_commands = start_early,
});

}  // namespace

void start_early(Program& program, const CompileOptions& options) {
  if (!options.target.has_early_launches()) return;
  for (Entry& entry : program.entries) {
    mark_early_starts(entry.commands);
    forbid_early_starts(entry.commands);
    if (options.is_stateless) forbid_first_start(entry.commands);
  }
}

}  // namespace lmc
