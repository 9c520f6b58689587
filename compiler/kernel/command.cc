#include "compiler/kernel/command.h"

namespace lmc {

const ScalarGraph& graph_of(const Launch::Part& part) {
  return std::visit([](const auto& form) -> const ScalarGraph& { return form.graph; }, part);
}

double Command::microseconds(const Memory& memory, const CompileOptions& options) const {
  const Costs& costs = options.target.costs;
  const auto multiplying = [&](const auto& form, const Dim& batch) {
    const auto multiplies = static_cast<double>((batch * form.m * form.n * form.k).bound());
    return costs.kernel_launch + costs.multiplying(multiplies, options.precision);
  };
  if (const auto* product = std::get_if<Product>(&action))
    return multiplying(*product, product->batch);
  if (const auto* softmax = std::get_if<PartialSoftmax>(&action)) return multiplying(*softmax, 1);
  if (const auto* own = std::get_if<std::shared_ptr<const OwnKernel>>(&action)) {
    return (*own)->microseconds(options);
  }
  if (const auto* loop = std::get_if<Loop>(&action)) {
    double step = 0;
    for (const Command& inner : loop->body) step += inner.microseconds(memory, options);
    return step * static_cast<double>(loop->count.bound());
  }
  if (!std::holds_alternative<Launch>(action)) return costs.library_call;
  int64_t bytes = 0;
  for (const BufferId buffer : writes) bytes += memory.buffers[buffer].bytes;
  return costs.kernel_launch + costs.moving(static_cast<double>(bytes));
}

void Command::note_arguments(const std::vector<Argument>& arguments) {
  for (const Argument& argument : arguments) {
    if (argument.is_read) reads.insert(argument.address.buffer);
    if (argument.is_written) writes.insert(argument.address.buffer);
  }
}

bool needs(const Command& later, const Command& earlier) {
  return overlap(later.reads, earlier.writes) || overlap(later.writes, earlier.reads);
}

bool is_collective(const Command& command) {
  return std::holds_alternative<Collective>(command.action);
}

}  // namespace lmc
