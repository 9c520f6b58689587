#include "compiler/backends/cuda/hopper/warpgroup.h"

#include <string>
#include <vector>

#include "support/arithmetic.h"

namespace lmc::cuda {

int64_t panel_bytes(int64_t lines, int64_t terms) {
  return lines * round_up(terms, kSlabTerms) * byte_size(DType::kBF16);
}

// The inline assembly must name each of a thread's sums.
void write_instruction(SourceWriter& out, int64_t columns, DType dtype) {
  const bool is_short = is_short_float(dtype);
  const int64_t sums = columns / 2;
  std::vector<std::string> registers;
  std::vector<std::string> operands;
  for (int64_t i = 0; i < sums; ++i) {
    registers.push_back(strf("%{}", i));
    operands.push_back(strf(R"("+f"(d[{}]))", i));
  }
  out.open("static constexpr auto instruction = [](auto& d, auto a, auto b, int adds)");
  out.line(R"(asm volatile("{{ .reg .pred p; setp.ne.b32 p, %{}, 0; ")", sums + 2);
  out.line(R"(  "wgmma.mma_async.sync.aligned.m64n{0}k{1}.f32.{2}.{2} ")", columns,
           is_short ? 16 : 8, is_short ? to_string(dtype) : "tf32");
  out.line(R"(  "{{{}}}, %{}, %{}, p, 1, 1{}; }}")", join(registers, ","), sums, sums + 1,
           is_short ? ", 0, 0" : "");
  out.line("  : {}", join(operands, ", "));
  out.line(R"(  : "l"(a), "l"(b), "r"(adds));)");
  out.close(";");
}

}  // namespace lmc::cuda
