#pragma once

#include <array>
#include <cstdint>
#include <list>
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

  lmc_call_sizes sizes(std::span<const int64_t> dimensions);
  void call(const lmc_call& call, bool is_backward);
  void check(bool waits);

 private:
  /// The plan for one choice of its bounded dimensions.
  struct Shape {
    std::vector<int64_t> dimensions;
    Plan plan;
    std::array<int64_t, 2> workspace_bytes{};  ///< of each entry point
  };

  const Shape& shape_of(std::span<const int64_t> dimensions);
  void check_dimensions(std::span<const int64_t> dimensions) const;
  void forget(std::list<Shape>::iterator shape);
  void report_fault();

  const Plan& plan_;
  std::list<Shape> shapes_;  // the latest first; the launcher refers to them
  const std::unique_ptr<Launcher> launcher_;
  std::vector<uintptr_t> bases_;
  std::mutex mutex_;
};

}  // namespace lmc::runtime
