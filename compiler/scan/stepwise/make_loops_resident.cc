#include "compiler/scan/stepwise/make_loops_resident.h"

#include <algorithm>

#include "compiler/kernel/epilogue.h"
#include "compiler/scan/stepwise/emit_resident_loop.h"

namespace lmc {
namespace {

// With fewer, a persistent kernel is the quicker one.
constexpr int64_t kLeastRows = 512;

// Only the blocks that share rows meet between two steps.
bool keeps_rows_apart(const Product& product) {
  const Kernel& kernel = product.epilogue->kernel;
  return std::ranges::all_of(kernel.stores, [&](const Store& store) {
    return kernel.graph.arguments()[store.argument].address.buffer != product.a.start.buffer ||
           own_column(kernel, store.argument, store.index, product.a);
  });
}

std::optional<ResidentLoop> as_resident(const Command& command) {
  const auto* loop = std::get_if<Loop>(&command.action);
  if (!loop || loop->body.size() != 2) return std::nullopt;
  const auto* product = std::get_if<Product>(&loop->body[0].action);
  if (!product || product->m < kLeastRows || !product->b_is_invariant || product->parts != 1)
    return std::nullopt;
  ResidentLoop resident{loop->count, *product};
  resident.product.epilogue = as_epilogue(loop->body[1], *product);
  if (!resident.product.epilogue || !keeps_rows_apart(resident.product)) return std::nullopt;
  return resident;
}

}  // namespace

void make_loops_resident(Program& program, const Target& target) {
  for (Entry& entry : program.entries) {
    for (Command& command : entry.commands) {
      std::optional<ResidentLoop> resident = as_resident(command);
      if (!resident || !cuda::fits(*resident, target)) continue;
      const BufferId sums = resident->product.c.start.buffer;
      command.reads.erase(sums);
      command.writes.erase(sums);
      command.label += ", as one kernel";
      command.action = std::move(*resident);
    }
  }
}

}  // namespace lmc
