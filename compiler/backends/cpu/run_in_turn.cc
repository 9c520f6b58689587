#include "compiler/backends/cpu/run_in_turn.h"

#include <algorithm>
#include <utility>

#include "compiler/passes/pass.h"

namespace lmc {
namespace {

void order_in_turn(std::vector<Command>& commands) {
  for (size_t i = 1; i < commands.size(); ++i)
    commands[i].follows.add(i - 1, commands[i - 1].follows);
}

void run_in_background(std::vector<Command>& commands) {
  std::vector<size_t> running;
  for (size_t i = 0; i < commands.size(); ++i) {
    Command& command = commands[i];
    if (is_collective(command)) {
      command.lane = 1;
      if (i > 0 && commands[i - 1].lane == 0) command.after = {i - 1};
      running.push_back(i);
    } else if (std::ranges::any_of(running,
                                   [&](size_t j) { return needs(command, commands[j]); })) {
      command.after = {running.back()};
      // Their memory is taken until now.
      for (const size_t j : std::exchange(running, {})) {
        command.reads.insert(commands[j].reads.begin(), commands[j].reads.end());
        command.reads.insert(commands[j].writes.begin(), commands[j].writes.end());
      }
    }
  }
}

const RegisteredPass kPass({
    .name = "run-in-turn",
    .summary = "on a CPU, run commands in order, and collectives beside them",
    .run_on_commands = run_in_turn,
});

}  // namespace

void run_in_turn(Program& program, const CompileOptions& /*options*/) {
  for (Entry& entry : program.entries) {
    order_in_turn(entry.commands);
    run_in_background(entry.commands);
  }
}

}  // namespace lmc
