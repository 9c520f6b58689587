#include "compiler/kernel/print_program.h"

#include "support/format.h"

namespace lmc {
namespace {

std::string list_buffers(std::string_view verb, const Buffers& buffers, const Memory& memory) {
  std::vector<std::string_view> names;
  for (const BufferId buffer : buffers) {
    if (buffer != Memory::kFaultBuffer) names.push_back(memory.buffers[buffer].name);
  }
  return names.empty() ? "" : strf(" {}({})", verb, join(names, ", "));
}

std::string print_commands(const std::vector<Command>& commands, const Memory& memory,
                           size_t depth) {
  std::string text;
  for (size_t i = 0; const Command& command : commands) {
    text += strf("{}{}: {}{}{}", std::string(2 * depth, ' '), i++, command.label,
                 list_buffers("reads", command.reads, memory),
                 list_buffers("writes", command.writes, memory));
    if (command.lane != 0) text += strf(" lane={}", command.lane);
    if (!command.after.empty()) text += strf(" after=[{}]", join(command.after, ","));
    if (command.starts_early) text += " early";
    if (!command.variants.empty()) text += strf(" variants={}", command.variants.size());
    const auto* loop = std::get_if<Loop>(&command.action);
    text += loop ? strf(" steps={}\n{}", loop->count, print_commands(loop->body, memory, depth + 1))
                 : "\n";
  }
  return text;
}

}  // namespace

std::string print(const Program& program) {
  std::string text;
  for (const Entry& entry : program.entries) {
    text += strf("entry @{}\n{}", entry.name, print_commands(entry.commands, program.memory, 1));
  }
  return text;
}

}  // namespace lmc
