// The C runtime's handles as owners that throw Error.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "lmc/runtime.h"

namespace lmc {
namespace runtime {
class World;
}  // namespace runtime

/// Destroys the status and throws its message, unless it is null.
void check(lmc_status* status);

struct DestroyHandle {
  void operator()(lmc_status* status) const { lmc_status_destroy(status); }
  void operator()(lmc_plan* plan) const { lmc_plan_destroy(plan); }
  void operator()(lmc_instance* instance) const { lmc_instance_destroy(instance); }
  void operator()(lmc_function* function) const { lmc_function_destroy(function); }
};
using PlanHandle = std::unique_ptr<lmc_plan, DestroyHandle>;
using InstanceHandle = std::unique_ptr<lmc_instance, DestroyHandle>;
using FunctionHandle = std::unique_ptr<lmc_function, DestroyHandle>;

PlanHandle load_plan(std::string_view bytes, const std::string& name);
bool is_stateless(const lmc_plan& plan);
/// As one of those ranks, if any are given. They must outlive it.
InstanceHandle create_instance(const lmc_plan& plan, int threads, int gpu = 0,
                               runtime::World* ranks = nullptr);
FunctionHandle create_function(const lmc_plan& plan, int threads, int gpu = 0);

}  // namespace lmc
