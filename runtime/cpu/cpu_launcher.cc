#include "runtime/cpu/cpu_launcher.h"

#include <algorithm>

#include "runtime/cpu/executor.h"
#include "support/error.h"

namespace lmc::runtime {
namespace {

void clear(uintptr_t start, int64_t bytes) {
  std::fill_n(reinterpret_cast<std::byte*>(start), bytes, std::byte{0});
}

class CpuLauncher final : public Launcher {
 public:
  CpuLauncher(const Plan& plan, int threads) : executor_(plan, threads) {}

  int64_t adopt(const Entry& entry) override {
    executor_.prepare(entry);
    return 0;
  }

  void forget(const Entry& entry) override { executor_.forget(entry); }

  void launch(const Call& call) override {
    if (call.stream != nullptr) throw Error("a plan for the CPU runs on no CUDA stream");
    clear(call.bases[kSaved], call.cleared_saved_bytes);
    clear(call.bases[kWorkspace], call.entry.workspace.cleared_bytes);
    for (const Command& outermost : call.entry.commands) {
      unroll(outermost, iterations_,
             [&](const Command& command) { executor_.run(command, call.bases, iterations_); });
    }
  }

  void wait() override {}

  volatile Fault& fault() override { return fault_; }
  uintptr_t fault_address() override { return reinterpret_cast<uintptr_t>(&fault_); }

 private:
  CpuExecutor executor_;
  std::vector<int64_t> iterations_;
  Fault fault_{};
};

}  // namespace

std::unique_ptr<Launcher> make_cpu_launcher(const Plan& plan, int threads) {
  return std::make_unique<CpuLauncher>(plan, threads);
}

}  // namespace lmc::runtime
