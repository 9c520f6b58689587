#include "compiler/backends/cuda/hopper/emit_partial_softmax.h"

#include <algorithm>

#include "compiler/backends/cuda/emit_fused.h"
#include "compiler/backends/cuda/hopper/warpgroup.h"
#include "compiler/ops/ops.h"

namespace lmc::cuda {
namespace {

// As in device/partial_softmax.cuh.
constexpr int64_t kRows = 2 * kWarpgroupRows;
constexpr int64_t kStages = 4;

// Loading a part's weights takes about as long as this many tiles.
constexpr int64_t kTilesToStart = 2;

// The blocks for each part with which the last wave ends soonest.
int64_t choose_shares(int64_t tiles_down, int64_t parts, const Target& target) {
  const auto time = [&](int64_t shares) {
    return ceil_div(parts * shares, target.multiprocessors) *
           (kTilesToStart + ceil_div(tiles_down, shares));
  };
  const int64_t most = std::min<int64_t>(tiles_down, target.multiprocessors);
  int64_t best = 1;
  for (int64_t shares = 2; shares <= most; ++shares) {
    if (time(shares) < time(best)) best = shares;
  }
  return best;
}

}  // namespace

KernelSource emit(const PartialSoftmax& softmax, const Target& target) {
  const int64_t tiles_down = ceil_div(softmax.m, kRows);
  const int64_t parts = ceil_div(softmax.n, kSoftmaxPart);
  const std::string sizes = strf("{}, {}, {}, {}", softmax.m, softmax.k, softmax.n, softmax.pitch);
  KernelSource source{.arguments = {softmax.x, softmax.w, softmax.bias, softmax.result},
                      .libraries = {kFusedLibrary, kWarpgroupLibrary,
                                    "backends/cuda/hopper/device/partial_softmax.cuh"},
                      .kind = "softmax",
                      .threads = kThreads,
                      .shared_bytes = kAtomBytes + panel_bytes(kRows + kSoftmaxPart, softmax.k)};
  std::string kernel;
  if (softmax.k <= kStages * kSlabTerms) {
    const int64_t shares = choose_shares(tiles_down, parts, target);
    kernel = strf("ShallowSoftmax<{}, {}>", sizes, shares);
    source.blocks = parts * shares;
  } else {
    kernel = strf("DeepSoftmax<{}>", sizes);
    source.blocks = std::min<int64_t>(tiles_down * parts, target.multiprocessors);
    source.shared_bytes = kAtomBytes + kStages * panel_bytes(kRows + kSoftmaxPart, kSlabTerms);
  }

  SourceWriter out;
  out.open("extern \"C\" __global__ __launch_bounds__(kThreads, 1) void {}",
           kernel_signature(source.arguments.size()));
  write_instruction(out, kSoftmaxPart);
  out.line("await_earlier_commands();");
  out.line("let_next_command_start();");
  out.line("{}::run(argument<bf16>(p0), argument<bf16>(p1),", kernel);
  out.line("    argument<float>(p2), argument<float>(p3), instruction);");
  out.close();
  source.text = out.text();
  return source;
}

}  // namespace lmc::cuda
