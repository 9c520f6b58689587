#include "compiler/backends/backend.h"

#include "compiler/backends/cpu/emit_fused.h"

namespace lmc {
namespace {

std::optional<KernelSource> emit(const Command& command, const History& /*history*/,
                                 const Target& /*target*/) {
  if (const auto* launch = std::get_if<Launch>(&command.action))
    return cpu::emit(launch->parts.at(0));
  const auto* product = std::get_if<Product>(&command.action);
  if (product && product->epilogue) return cpu::emit_epilogue(product->epilogue->kernel);
  return std::nullopt;
}

}  // namespace

const Backend kCpuBackend{
    .passes = {{Hook::kBeforeGradients, "widen-operands"},
               {Hook::kBeforeGradients, "expand-outer-products"},
               {Hook::kAfterFusion, "generate-tasks"},
               {Hook::kAfterFusion, "generate-small-work"},
               {Hook::kAfterFusion, "attach-epilogues"},
               {Hook::kSchedule, "run-in-turn"}},
    .emit = emit,
    .toolchain = cpu_toolchain,
    .source_extension = "cc",
};

}  // namespace lmc
