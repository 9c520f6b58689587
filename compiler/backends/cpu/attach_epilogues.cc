#include "compiler/backends/cpu/attach_epilogues.h"

#include <cstdint>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "compiler/kernel/epilogue.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

// Each segment is multiplied in whole vectors, which narrow ones would waste.
constexpr int64_t kNarrowestSegment = 32;
// One thread saves `a` if the kernel overwrites it.
constexpr int64_t kMostRowsSaved = 128;

std::optional<Epilogue> as_cpu_epilogue(const Command& command, const Product& product) {
  std::optional<Epilogue> epilogue = as_epilogue(command, product);
  if (!epilogue) return std::nullopt;
  const int64_t width = epilogue->width();
  if (product.n.extent() % width != 0 || (width != product.n && width < kNarrowestSegment) ||
      (epilogue->writes_a && product.m.bound() > kMostRowsSaved)) {
    return std::nullopt;
  }
  return epilogue;
}

void attach(std::vector<Command>& commands, const Buffers& ports) {
  const auto touches_port = [&](const Command& command) {
    return overlap(command.reads, ports) || overlap(command.writes, ports);
  };
  for (auto command = commands.begin(); command != commands.end(); ++command) {
    if (auto* loop = std::get_if<Loop>(&command->action)) attach(loop->body, ports);
    auto* product = std::get_if<Product>(&command->action);
    const auto next = command + 1;
    if (!product || next == commands.end() || touches_port(*command) || touches_port(*next)) {
      continue;
    }
    product->epilogue = as_cpu_epilogue(*next, *product);
    if (!product->epilogue) continue;
    command->label += "; " + next->label;
    command->reads.merge(next->reads);
    command->writes.merge(next->writes);
    commands.erase(next);
  }
}

const RegisteredPass kPass({
    .name = "attach-epilogues",
    .summary = "on a CPU, run a pointwise kernel inside the matmul before it",
    .run_on_commands = attach_epilogues,
});

}  // namespace

void attach_epilogues(Program& program, const CompileOptions& options) {
  Buffers ports;  // those that may be bound to strided views
  for (const Tensor& tensor : program.tensors) {
    if (tensor.role >= Tensor::Role::kInput && !options.is_stateless) ports.insert(tensor.buffer);
  }
  for (Entry& entry : program.entries) attach(entry.commands, ports);
}

}  // namespace lmc
