#pragma once

#include <functional>

#include "tools/check/caller_memory.h"
#include "tools/common/handles.h"
#include "tools/reference/executor.h"

namespace lmc {

/// A tensor's bytes, and back.
std::string encode(const Elements& elements, lmc_dtype dtype);
Elements decode(const std::string& bytes, lmc_dtype dtype);

/// Enqueues the forward call, which is entry point 0, or the backward one. `call` lacks only the
/// tensors, which `find` gives by name.
void enqueue_call(const lmc_plan& plan, lmc_function& function, size_t entry, lmc_call call,
                  const std::function<const void*(const std::string&)>& find);

/// A run is the plan's forward call and then its backward one, at the bounds of its dimensions.
class StatelessPlan : public Executor {
 public:
  explicit StatelessPlan(PlanHandle plan);

  void write(const std::string& tensor, const Elements& elements) override;
  void run(const std::string& entry) override;
  Elements read(const std::string& tensor) override;

 private:
  lmc_dtype dtype_of(const std::string& tensor) const;

  PlanHandle plan_;
  Where where_;
  std::map<std::string, CallerMemory> tensors_;
  FunctionHandle function_;
};

}  // namespace lmc
