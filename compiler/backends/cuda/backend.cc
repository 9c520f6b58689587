#include "compiler/backends/backend.h"

#include "compiler/backends/cuda/emit_fused.h"
#include "compiler/backends/cuda/hopper/emit_partial_softmax.h"

namespace lmc {
namespace {

std::optional<KernelSource> emit(const Command& command, const History& history,
                                 const Target& target) {
  if (const auto* launch = std::get_if<Launch>(&command.action))
    return cuda::emit(*launch, history, target);
  if (const auto* softmax = std::get_if<PartialSoftmax>(&command.action))
    return cuda::emit(*softmax, target);
  return std::nullopt;
}

}  // namespace

const Backend kCudaBackend{
    .passes = {{Hook::kAfterBinding, "convolve-with-cudnn"},
               {Hook::kBeforeFusion, "summarise-logits"},
               {Hook::kSchedule, "place-collectives"},
               {Hook::kSchedule, "limit-overlap"},
               {Hook::kSchedule, "assign-lanes"},
               {Hook::kSchedule, "start-early"}},
    .emit = emit,
    .toolchain = cuda_toolchain,
    .source_extension = "cu",
};

}  // namespace lmc
