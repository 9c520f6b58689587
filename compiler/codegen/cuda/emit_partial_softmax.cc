#include "compiler/codegen/cuda/emit_partial_softmax.h"

#include <algorithm>

#include "compiler/codegen/cuda/emit_fused.h"
#include "compiler/codegen/source_writer.h"
#include "compiler/ops/ops.h"

namespace lmc::cuda {
namespace {

// As in device/partial_softmax.cuh.
constexpr int64_t kRows = 128;
constexpr int64_t kLineBytes = 128;
constexpr int64_t kStages = 4;
constexpr int64_t kRingAlignment = 1024;

// The inline assembly must name each of a thread's sums.
void write_instruction(SourceWriter& out) {
  constexpr int64_t kSums = kRows * kSoftmaxPart / kThreads;
  std::vector<std::string> registers;
  std::vector<std::string> operands;
  for (int64_t i = 0; i < kSums; ++i) {
    registers.push_back(strf("%{}", i));
    operands.push_back(strf(R"("+f"(d[{}]))", i));
  }
  out.open("const auto instruction = [](auto& d, auto a, auto b, int adds)");
  out.line(R"(asm volatile("{{ .reg .pred p; setp.ne.b32 p, %{}, 0; ")", kSums + 2);
  out.line(R"(  "wgmma.mma_async.sync.aligned.m64n{}k16.f32.bf16.bf16 ")", kSoftmaxPart);
  out.line(R"(  "{{{}}}, %{}, %{}, p, 1, 1, 0, 0; }}")", join(registers, ","), kSums, kSums + 1);
  out.line("  : {}", join(operands, ", "));
  out.line(R"(  : "l"(a), "l"(b), "r"(adds));)");
  out.close(";");
}

}  // namespace

KernelSource emit(const PartialSoftmax& softmax, const Target& target) {
  const std::vector arguments{softmax.x, softmax.w, softmax.bias, softmax.result};
  SourceWriter out;
  out.open("extern \"C\" __global__ __launch_bounds__(kThreads, 1) void {}",
           kernel_signature(arguments.size()));
  write_instruction(out);
  out.line("await_earlier_commands();");
  out.line("let_next_command_start();");
  out.line("PartialSoftmax<{}, {}, {}, {}>(argument<bf16>(p0), argument<bf16>(p1))", softmax.m,
           softmax.k, softmax.n, softmax.pitch);
  out.line("    .run(argument<float>(p2), argument<float>(p3), instruction);");
  out.close();
  const int64_t tiles = ceil_div(softmax.m, kRows) * ceil_div(softmax.n, kSoftmaxPart);
  return {.text = out.text(),
          .arguments = arguments,
          .blocks = std::min<int64_t>(tiles, target.multiprocessors),
          .threads = kThreads,
          .shared_bytes = kStages * (kRows + kSoftmaxPart) * kLineBytes + kRingAlignment};
}

}  // namespace lmc::cuda
