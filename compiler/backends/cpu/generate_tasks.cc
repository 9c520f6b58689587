#include "compiler/backends/cpu/generate_tasks.h"

#include <utility>

#include "compiler/backends/cpu/routine.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

const RegisteredPass kPass({
    .name = "generate-tasks",
    .summary = "on a CPU, make one kernel of a local scan, with a task for each row or head",
    .run_on_commands = generate_tasks,
});

}  // namespace

void generate_tasks(Program& program, const CompileOptions& /*options*/) {
  for (Entry& entry : program.entries) {
    for (Command& command : entry.commands) {
      const auto* loop = std::get_if<Loop>(&command.action);
      if (!loop || !loop->has_tasks || loop->body.empty()) continue;
      cpu::Routine routine;
      routine.add_tasks(*loop, program.memory);
      std::move(routine).become(command);
    }
  }
}

}  // namespace lmc
