#include "compiler/scan/local/gpu/emit_block.h"

#include <algorithm>
#include <ranges>

#include "compiler/backends/cuda/emit_fused.h"
#include "compiler/backends/scalar_text.h"
#include "compiler/scan/local/gpu/arrays.h"
#include "compiler/scan/local/gpu/layout.h"
#include "compiler/scan/local/gpu/schedule.h"
#include "compiler/scan/local/gpu/stretches.h"
#include "compiler/scan/local/gpu/write_task.h"

namespace lmc::cuda {
namespace {

void write_pointers(const BlockProgram& program, const ArrayPlaces& arrays, size_t last_parameter,
                    SourceWriter& out) {
  out.line("extern __shared__ uint4 shared[];");
  if (arrays.spilled_bytes > 0) {
    out.line("uint4* const spilled = argument<uint4>(p{}) + i64(blockIdx.x) * {};", last_parameter,
             arrays.spilled_bytes / 16);
  }
  for (int64_t i = 0, parameter = 0; const Argument& argument : program.graph.arguments()) {
    const std::string type = type_name(argument.dtype);
    if (program.arrays.contains(i)) {
      out.line("auto* const a{} = reinterpret_cast<{}*>({} + {});", i, type,
               arrays.spilled.contains(i) ? "spilled" : "shared", arrays.offsets.at(i) / 16);
    } else {
      out.line("auto* const a{} = argument<{}>(p{});", i, type, parameter++);
    }
    ++i;
  }
}

void write_stretch(const BlockProgram& program, const Stretches& stretches, const ScalarText& text,
                   SourceWriter& out) {
  const BlockProgram::Loop& loop = program.loops[stretches.loop];
  const std::string task = strf("(blockIdx.x / {})", stretches.count());
  std::vector<std::string> starts;
  for (const int64_t start : stretches.starts) starts.push_back(strf("{}", start));
  out.line("static constexpr int kStarts[] = {{{}}};", join(starts, ", "));
  out.line("const int stretch = blockIdx.x % {};", stretches.count());
  for (const auto& [name, place] : {std::pair("start", "stretch"), {"end", "stretch + 1"}}) {
    out.line("const int {} = (i64(kStarts[{}]) * {} + {}) / {};", name, place,
             source_text(loop.steps, "int"), Stretches::kWhole / 2, Stretches::kWhole);
  }
  for (size_t i = 0; i < loop.carries.size(); ++i)
    out.line("{} carry{};", text.type(loop.carries[i].final), i);
  if (!loop.carries.empty()) {
    out.open("");
    write_task(stretches.catching_up, task, Stretch{stretches.loop, "0", "start"}, out);
    out.line("meet<{}, 0>();", program.threads);
    out.close();
  }
  const std::string is_last = strf("stretch == {}", stretches.count() - 1);
  write_task(program, task, Stretch{stretches.loop, "start", "end", true, is_last}, out);
}

}  // namespace

KernelSource emit(const BlockProgram& program, const Target& target, Memory& memory) {
  const ArrayPlaces arrays(program, target.shared_bytes_per_block);
  const std::optional<Stretches> stretches = Stretches::of(program, target.multiprocessors);
  const Dim blocks = program.blocks() * (stretches ? stretches->count() : 1);
  KernelSource source{.libraries = {"scan/local/gpu/device/block.cuh"},
                      .kind = "local",
                      .blocks = blocks,
                      .threads = static_cast<int>(program.threads),
                      .shared_bytes = arrays.shared_bytes};
  if (std::ranges::any_of(program.arrays | std::views::values, &BlockProgram::Array::is_multiplied))
    source.libraries.insert(source.libraries.end(), {"scan/local/gpu/device/tensor_cores.cuh",
                                                     "scan/local/gpu/device/tiles.cuh"});
  for (const Argument& argument : program.parameters())
    source.arguments.push_back(argument.address);
  if (arrays.spilled_bytes > 0) {
    source.arguments.push_back(
        {memory.reserve("spans", blocks * arrays.spilled_bytes, Section::kScratch)});
  }

  const ScalarText text(program.graph, [](ScalarId) { return ""; });
  SourceWriter out;
  out.open("extern \"C\" __global__ void __launch_bounds__({}) {}", program.threads,
           kernel_signature(source.arguments.size(), program.graph.dimension_count()));
  out.line("{}", text.index_type());
  write_pointers(program, arrays, source.arguments.size() - 1, out);
  out.line("await_earlier_commands();");
  if (stretches) {
    for (const BufferId buffer : stretches->reread) memory.buffers[buffer].heir.reset();
    write_stretch(program, *stretches, text, out);
  } else {
    write_task(program, "blockIdx.x", std::nullopt, out);
  }
  out.close();
  source.text = out.text();
  return source;
}

double microseconds(const BlockProgram& program, const Target& target) {
  constexpr int64_t kLanesOfAMultiprocessor = 4 * kLanes;
  Extents instructions = BlockSchedule(program).count_instructions();
  for (size_t loop = instructions.size(); loop-- > 1;) {
    instructions[program.loops[loop].parent] +=
        instructions[loop] * program.loops[loop].steps.bound();
  }
  const int64_t lanes =
      program.workers * ceil_div(program.blocks().bound(), target.multiprocessors);
  const int64_t cycles = instructions[0] * (1 + ceil_div(lanes, kLanesOfAMultiprocessor));
  const std::optional<Stretches> stretches = Stretches::of(program, target.multiprocessors);
  return target.costs.kernel_launch +
         (stretches ? stretches->share : 1) * static_cast<double>(cycles) / target.costs.cycles;
}

}  // namespace lmc::cuda
