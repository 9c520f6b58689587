// Each row or head is a task that runs all its steps, with its state in a core's cache or in a
// thread block's registers.
#include "compiler/scan/strategy.h"

#include "compiler/scan/local/gpu/build_program.h"
#include "compiler/scan/local/gpu/emit_block.h"

namespace lmc {
namespace {

class BlockKernel final : public OwnKernel {
 public:
  explicit BlockKernel(BlockProgram program) : program_(std::move(program)) {}

  double microseconds(const CompileOptions& options) const override {
    return cuda::microseconds(program_, options.target);
  }

  KernelSource write(const History& /*history*/, Memory& memory,
                     const CompileOptions& options) const override {
    return cuda::emit(program_, options.target, memory);
  }

 private:
  BlockProgram program_;
};

Command lower(Scan nest, const Storage& storage) {
  BlockProgram program = build_program(nest, storage);
  Command command;
  command.note_arguments(program.parameters());
  command.action = std::make_shared<const BlockKernel>(std::move(program));
  return command;
}

}  // namespace

extern const Strategy kLocalStrategy{
    .name = ScanChoice::kLocal,
    .passes = {{Hook::kBeforeGradients, "localise-scans"},
               {Hook::kAfterLastChoice, "chain-accumulators"},
               {Hook::kBeforeFusion, "add-parts"}},
    .lower = lower,
};

}  // namespace lmc
