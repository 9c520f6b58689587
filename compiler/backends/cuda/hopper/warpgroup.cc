#include "compiler/backends/cuda/hopper/warpgroup.h"

#include <string>
#include <vector>

#include "compiler/ir/type.h"
#include "support/arithmetic.h"

namespace lmc::cuda {

int64_t panel_bytes(int64_t lines, int64_t terms) {
  return lines * round_up(terms, kSlabTerms) * byte_size(DType::kBF16);
}

// The inline assembly must name each of a thread's sums.
void write_instruction(SourceWriter& out, int64_t columns) {
  const int64_t sums = columns / 2;
  std::vector<std::string> registers;
  std::vector<std::string> operands;
  for (int64_t i = 0; i < sums; ++i) {
    registers.push_back(strf("%{}", i));
    operands.push_back(strf(R"("+f"(d[{}]))", i));
  }
  out.open("const auto instruction = [](auto& d, auto a, auto b, int adds)");
  out.line(R"(asm volatile("{{ .reg .pred p; setp.ne.b32 p, %{}, 0; ")", sums + 2);
  out.line(R"(  "wgmma.mma_async.sync.aligned.m64n{}k16.f32.bf16.bf16 ")", columns);
  out.line(R"(  "{{{}}}, %{}, %{}, p, 1, 1, 0, 0; }}")", join(registers, ","), sums, sums + 1);
  out.line("  : {}", join(operands, ", "));
  out.line(R"(  : "l"(a), "l"(b), "r"(adds));)");
  out.close(";");
}

}  // namespace lmc::cuda
