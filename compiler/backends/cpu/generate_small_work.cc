#include "compiler/backends/cpu/generate_small_work.h"

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/backends/cpu/emit_fused.h"
#include "compiler/backends/cpu/routine.h"
#include "compiler/passes/pass.h"

namespace lmc {
namespace {

// Past these, more threads gain more than the runtime costs. In a loop they are awake already.
constexpr int64_t kMostMultiplies = 1 << 19;
constexpr int64_t kMostMultipliesInLoop = 1 << 16;
// The C++ compiler's time grows faster than a function's length.
constexpr int kMostCommands = 16;

class SmallWork {
 public:
  explicit SmallWork(Program& program) : program_(program) {
    for (const Entry& entry : program.entries) {
      if (entry.name == kRefreshFunction) continue;
      for (const Command& command : entry.commands)
        changed_.insert(command.writes.begin(), command.writes.end());
    }
  }

  void generate() {
    for (Entry& entry : program_.entries) {
      for (Command& command : entry.commands) {
        if (entry.name != kRefreshFunction && is_small(command)) replace(command);
      }
    }
    if (packings_.empty()) return;
    std::vector<Entry>& entries = program_.entries;
    auto refresh = std::ranges::find(entries, kRefreshFunction, &Entry::name);
    if (refresh == entries.end())
      refresh = entries.insert(refresh, Entry{std::string(kRefreshFunction)});
    std::ranges::move(packings_, std::back_inserter(refresh->commands));
  }

 private:
  bool is_small(const Command& command) const {
    if (const auto* product = std::get_if<Product>(&command.action))
      return is_small(*product, kMostMultiplies);
    const auto* loop = std::get_if<Loop>(&command.action);
    if (!loop || loop->body.empty()) return false;
    int count = 0;
    bool fits = true;
    for_each_command(loop->body, [&](const Command& inner) {
      fits = fits && ++count <= kMostCommands && fits_in_loop(inner);
    });
    return fits;
  }

  bool fits_in_loop(const Command& command) const {
    if (const auto* product = std::get_if<Product>(&command.action))
      return is_small(*product, kMostMultipliesInLoop);
    if (const auto* launch = std::get_if<Launch>(&command.action))
      return cpu::emit(launch->parts.at(0)).blocks.is(1);
    return std::holds_alternative<Loop>(command.action);
  }

  bool is_small(const Product& x, int64_t most_multiplies) const {
    const auto is_weight = [&](const Matrix& matrix) {
      return program_.memory.buffers[matrix.start.buffer].section == Section::kWeights;
    };
    const auto is_changed_weight = [&](const Matrix& matrix) {
      return is_weight(matrix) && changed_.contains(matrix.start.buffer);
    };
    return x.c.dtype == DType::kF32 && !x.is_quantized && x.parts == 1 && !x.epilogue &&
           (x.batch * x.m * x.n * x.k).bound() <= most_multiplies &&
           (is_weight(x.a) || is_weight(x.b)) && !is_changed_weight(x.a) && !is_changed_weight(x.b);
  }

  void replace(Command& command) {
    cpu::Routine routine;
    routine.add(command, [&](const Product& product) {
      const TiledMatmul x = TiledMatmul::of(product, program_);
      routine.multiply(x, panels_of(x, routine));
    });
    std::move(routine).become(command);
  }

  std::optional<BufferId> panels_of(const TiledMatmul& x, cpu::Routine& routine) {
    if (x.panels == TiledMatmul::Panels::kInPlace) return std::nullopt;
    Memory& memory = program_.memory;
    const std::string name = "panels of " + memory.buffers[x.b.start.buffer].name;
    const int64_t bytes = x.packed_count() * x.packed_size() * byte_size(x.dtype);
    if (x.panels == TiledMatmul::Panels::kPacked) {
      const BufferId panels = memory.reserve(name, bytes, Section::kScratch);
      routine.pack(x, panels);
      return panels;
    }
    const auto [entry, is_new] =
        lasting_.try_emplace({x.b.start.buffer, x.b.start.offset.extent(), x.b.row, x.b.column,
                              x.b.batch, x.k, x.n, x.packed_count()});
    if (is_new) {
      entry->second = memory.reserve(name, bytes, Section::kWeights);
      cpu::Routine packing;
      packing.pack(x, entry->second);
      std::move(packing).become(packings_.emplace_back(Command{name}));
    }
    return entry->second;
  }

  Program& program_;
  Buffers changed_;
  std::map<Extents, BufferId> lasting_;  ///< panels, by the place and the layout of their matrix
  std::vector<Command> packings_;
};

const RegisteredPass kPass({
    .name = "generate-small-work",
    .summary = "on a CPU, make one kernel of a narrow loop or a small matmul with weights",
    .run_on_commands = generate_small_work,
});

}  // namespace

void generate_small_work(Program& program, const CompileOptions& /*options*/) {
  SmallWork(program).generate();
}

}  // namespace lmc
