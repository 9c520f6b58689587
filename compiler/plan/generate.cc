#include "compiler/plan/generate.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <set>
#include <thread>
#include <utility>

#include "compiler/backends/backend.h"
#include "compiler/backends/cache.h"
#include "compiler/backends/device_source.h"
#include "support/digest.h"
#include "support/format.h"

namespace lmc {
namespace {

// Starting a compiler costs about as much as a few fused kernels do.
constexpr size_t kFusedKernelsPerUnit = 16;

class Generator {
 public:
  Generator(Program& program, const CompileOptions& options)
      : program_(program), options_(options) {}

  Code generate() {
    for (Entry& entry : program_.entries) {
      history_ = {.passing =
                      passing_weights(entry.commands, program_.memory, options_.target.l2_bytes)};
      std::map<int, Buffers> last_writes;
      for (Command& command : entry.commands) {
        history_.fresh = std::exchange(last_writes[command.lane], command.writes);
        add(command);
      }
    }
    for (Tensor& tensor : program_.tensors) {
      if (!tensor.binding) continue;
      for (Command& copy : tensor.binding->copy_in) add(copy);
      for (Command& copy : tensor.binding->copy_out) add(copy);
    }
    if (code_.kernels.empty()) return {};
    const auto toolchain = backend_.toolchain(options_);
    form_units(*toolchain);
    compile_units(*toolchain);
    return std::move(code_);
  }

 private:
  void add(Command& command) {
    const auto known_buffers = static_cast<BufferId>(program_.memory.buffers.size());
    history_.written.insert(command.writes.begin(), command.writes.end());
    if (auto* loop = std::get_if<Loop>(&command.action)) {
      for (Command& inner : loop->body) add(inner);
    } else if (const auto* own = std::get_if<std::shared_ptr<const OwnKernel>>(&command.action)) {
      call(command, (*own)->write(history_, program_.memory, options_));
    } else if (const auto source = backend_.emit(command, history_, options_.target)) {
      call(command, *source);
    }
    for (Command& variant : command.variants) add(variant);
    for (BufferId id = known_buffers; std::cmp_less(id, program_.memory.buffers.size()); ++id)
      command.writes.insert(id);
  }

  void call(const Command& command, const KernelSource& source) {
    const std::string symbol = strf("{}_{}", source.kind, digest(source.text).substr(0, 12));
    auto kernel = std::ranges::find(code_.kernels, symbol, &Code::Kernel::symbol);
    if (kernel == code_.kernels.end()) kernel = code_.kernels.insert(kernel, {symbol, 0, source});
    code_.calls[&command] = {static_cast<size_t>(kernel - code_.kernels.begin()), source.arguments};
  }

  // Any other kernel takes longer to compile than a fused one, so those come first.
  void form_units(const Toolchain& toolchain) {
    for (const bool is_fused : {false, true}) {
      size_t count = 0;
      std::set<std::string_view> included;
      for (Code::Kernel& kernel : code_.kernels) {
        if ((kernel.source.kind == KernelSource::kFused) != is_fused) continue;
        if (!is_fused || count++ % kFusedKernelsPerUnit == 0) {
          code_.units.emplace_back(toolchain.prelude());
          included.clear();
        }
        for (const std::string_view file : kernel.source.libraries) {
          if (included.insert(file).second) code_.units.back().text += device_source(file);
        }
        kernel.unit = code_.units.size() - 1;
        code_.units.back().text +=
            '\n' + replace_all(kernel.source.text, KernelSource::kSymbol, kernel.symbol);
      }
    }
  }

  void compile_units(const Toolchain& toolchain) {
    std::atomic<size_t> next = 0;
    const auto work = [&] {
      for (size_t i = next++; i < code_.units.size(); i = next++) {
        code_.units[i].binary = compile_through_cache(toolchain, code_.units[i].text);
      }
    };
    std::vector<std::future<void>> workers(
        std::clamp<size_t>(std::thread::hardware_concurrency(), 1, code_.units.size()));
    for (std::future<void>& worker : workers) worker = std::async(std::launch::async, work);
    for (std::future<void>& worker : workers) worker.get();
  }

  Program& program_;
  const CompileOptions& options_;
  const Backend& backend_ = backend_of(options_.target);
  Code code_;
  History history_;
};

}  // namespace

Code generate_code(Program& program, const CompileOptions& options) {
  return Generator(program, options).generate();
}

}  // namespace lmc
