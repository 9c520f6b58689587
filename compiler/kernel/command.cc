#include "compiler/kernel/command.h"

namespace lmc {

const ScalarGraph& graph_of(const Launch::Part& part) {
  return std::visit([](const auto& form) -> const ScalarGraph& { return form.graph; }, part);
}

void Command::note_arguments(const std::vector<Argument>& arguments) {
  for (const Argument& argument : arguments) {
    if (argument.is_read) reads.insert(argument.address.buffer);
    if (argument.is_written) writes.insert(argument.address.buffer);
  }
}

bool is_collective(const Command& command) {
  return std::holds_alternative<Collective>(command.action);
}

bool has_persistent_scan(const Command& command) {
  const auto* loop = std::get_if<Loop>(&command.action);
  return loop ? std::ranges::any_of(loop->body, has_persistent_scan)
              : std::holds_alternative<Recurrence>(command.action);
}

}  // namespace lmc
