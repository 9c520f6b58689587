#include "compiler/backends/cuda/place_collectives.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <utility>

#include "compiler/passes/pass.h"

namespace lmc {
namespace {

void move_behind_scans(std::vector<Command>& commands) {
  const auto end =
      std::find_if(commands.rbegin(), commands.rend(), std::mem_fn(&Command::claims_gpu)).base();
  std::vector<Command> ahead;
  std::vector<Command> behind;
  for (auto command = commands.begin(); command != commands.end(); ++command) {
    const bool waits =
        command >= end || is_collective(*command) ||
        std::ranges::any_of(behind, [&](const Command& held) { return needs(*command, held); });
    (waits ? behind : ahead).push_back(std::move(*command));
  }
  std::ranges::move(behind, std::back_inserter(ahead));
  commands = std::move(ahead);
}

// The scheduler orders commands by their buffers, so an empty one stands for the right to run.
void take_turns(std::vector<Command>& commands, Memory& memory) {
  const BufferId turn =
      memory.allocate("turn of a collective", {DType::kBool, {0}}, Section::kState).base.buffer;
  for (Command& command : commands) {
    if (is_collective(command) || command.claims_gpu()) command.reads.insert(turn);
    if (is_collective(command)) command.writes.insert(turn);
  }
}

const RegisteredPass kPass({
    .name = "place-collectives",
    .summary = "on a GPU, keep collectives from running beside a persistent scan",
    .run_on_commands = place_collectives,
});

}  // namespace

void place_collectives(Program& program, const CompileOptions& /*options*/) {
  for (Entry& entry : program.entries) {
    if (std::ranges::none_of(entry.commands, is_collective)) continue;
    move_behind_scans(entry.commands);
    take_turns(entry.commands, program.memory);
  }
}

}  // namespace lmc
