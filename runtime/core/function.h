#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/core/launcher.h"
#include "runtime/core/plan.h"

namespace lmc::runtime {

/// What lmc_function means, whatever the device. lmc/runtime.h documents the calls.
class Function {
 public:
  /// Borrows the plan.
  Function(const Plan& plan, const lmc_options& options);

  const Plan& plan() const { return plan_; }

  lmc_call_sizes sizes();
  void call(const lmc_call& call, bool is_backward);
  void check(bool waits);

 private:
  void report_fault();

  const Plan& plan_;
  const std::unique_ptr<Launcher> launcher_;
  std::vector<int64_t> workspace_bytes_;  // of each entry point
  std::vector<uintptr_t> bases_;
  std::mutex mutex_;
};

}  // namespace lmc::runtime
