#include "compiler/scan/stepwise/make_loops_resident.h"

#include <algorithm>

#include "compiler/kernel/epilogue.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"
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
  // The kernel has its extents built in.
  if (!product || (loop->count * product->m * product->n * product->k).bounds())
    return std::nullopt;
  if (product->m.extent() < kLeastRows || !product->b_is_invariant || product->parts != 1)
    return std::nullopt;
  ResidentLoop resident{loop->count.extent(), *product};
  resident.product.epilogue = as_epilogue(loop->body[1], *product);
  if (!resident.product.epilogue || resident.product.epilogue->kernel.graph.dimension_count() > 0 ||
      !keeps_rows_apart(resident.product))
    return std::nullopt;
  return resident;
}

class ResidentKernel final : public OwnKernel {
 public:
  explicit ResidentKernel(ResidentLoop loop) : loop_(std::move(loop)) {}

  double microseconds(const CompileOptions& options) const override {
    const Costs& costs = options.target.costs;
    const auto multiplies =
        static_cast<double>((loop_.product.m * loop_.product.n * loop_.product.k).extent());
    return static_cast<double>(loop_.count) *
           (costs.resident_step + costs.multiplying(multiplies, Precision::kBF16));
  }

  KernelSource write(const History& history, Memory& /*memory*/,
                     const CompileOptions& options) const override {
    return cuda::emit(loop_, history, options.target);
  }

 private:
  ResidentLoop loop_;
};

const RegisteredPass kPass({
    .name = "make-loops-resident",
    .summary = "make one kernel of a stepwise loop of many rows and small weights",
    .run_on_commands = make_loops_resident,
});

}  // namespace

bool may_become_resident(const ScanForm& form, const Target& target) {
  if (!target.has_warpgroup_products() || form.scan.node().parent()->owner ||
      form.scan.carry_count() == 0 || form.mixings.size() != 1 || !form.commands.empty())
    return false;
  const auto [matmul, weights] = form.mixings.front();
  if (!is_matmul(*matmul) || weights != matmul->operand(1) || weights.dtype() != DType::kBF16 ||
      !weights.made_by(kTranspose))
    return false;
  if ((form.scan.steps() * Contraction::of(*matmul).multiplies()).bounds()) return false;
  const Extents result = matmul->result().type().extents();
  const int64_t width = weights.shape()[0].extent();
  return result.size() == 2 && result[0] >= kLeastRows && width > 0 && result[1] % width == 0 &&
         cuda::has_room({result[0], width, result[1] / width, width}, target);
}

void make_loops_resident(Program& program, const CompileOptions& options) {
  if (!options.target.has_warpgroup_products()) return;
  for (Entry& entry : program.entries) {
    for (Command& command : entry.commands) {
      std::optional<ResidentLoop> resident = as_resident(command);
      if (!resident || !cuda::fits(*resident, options.target)) continue;
      const BufferId sums = resident->product.c.start.buffer;
      command.reads.erase(sums);
      command.writes.erase(sums);
      command.label += ", as one kernel";
      command.action = std::make_shared<const ResidentKernel>(std::move(*resident));
    }
  }
}

}  // namespace lmc
