#include "tools/common/handles.h"

#include "runtime/core/c_api.h"
#include "support/error.h"

namespace lmc {

void check(lmc_status* status) {
  const std::unique_ptr<lmc_status, DestroyHandle> owner(status);
  if (owner) throw Error("{}", lmc_status_message(status));
}

PlanHandle load_plan(std::string_view bytes, const std::string& name) {
  lmc_plan* plan = nullptr;
  check(lmc_plan_load_memory(bytes.data(), bytes.size(), name.c_str(), &plan));
  return PlanHandle(plan);
}

bool is_stateless(const lmc_plan& plan) { return plan.saved.has_value(); }

InstanceHandle create_instance(const lmc_plan& plan, int threads, int gpu, runtime::World* ranks) {
  const lmc_options options{.size = sizeof(lmc_options), .threads = threads, .gpu = gpu};
  return InstanceHandle(runtime::new_instance(plan, &options, ranks));
}

FunctionHandle create_function(const lmc_plan& plan, int threads, int gpu) {
  const lmc_options options{.size = sizeof options, .threads = threads, .gpu = gpu};
  lmc_function* function = nullptr;
  check(lmc_function_create(&plan, &options, &function));
  return FunctionHandle(function);
}

}  // namespace lmc
