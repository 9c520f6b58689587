// The C API of stateless plans.

#include "runtime/core/c_api.h"
#include "runtime/core/error_context.h"
#include "runtime/core/function.h"

using lmc::Error;
using lmc::runtime::checked;
using lmc::runtime::cleared;
using lmc::runtime::given;
using lmc::runtime::guarded;
using lmc::runtime::in_context;

struct lmc_function : lmc::runtime::Function {
  using Function::Function;
};

namespace {

lmc_status* run(lmc_function* function, const lmc_call* call, bool is_backward) {
  return guarded([&] {
    if (given(call, "call")->size != sizeof *call)
      throw Error("call.size must be sizeof(lmc_call)");
    if (call->dimension_count > 0) given(call->dimensions, "call.dimensions");
    if (call->tensor_count > 0) given(call->tensors, "call.tensors");
    in_context([&] { function->call(*call, is_backward); }, "cannot run {}",
               given(function, "function")->plan().name);
  });
}

}  // namespace

const char* lmc_plan_bounded_dimension(const lmc_plan* plan, size_t index) {
  return plan != nullptr && index < plan->bounded.size() ? plan->bounded[index].c_str() : nullptr;
}

lmc_status* lmc_function_create(const lmc_plan* plan, const lmc_options* options,
                                lmc_function** function) {
  return guarded([&] {
    lmc_function*& result = cleared(function, "function");
    in_context([&] { result = new lmc_function(*plan, checked(options)); }, "cannot run {}",
               given(plan, "plan")->name);
  });
}

void lmc_function_destroy(lmc_function* function) { delete function; }

lmc_status* lmc_function_sizes(lmc_function* function, const int64_t* dimensions,
                               size_t dimension_count, lmc_call_sizes* sizes) {
  return guarded([&] {
    lmc_call_sizes& result = *given(sizes, "sizes");
    if (dimension_count > 0) given(dimensions, "dimensions");
    result = in_context(
        [&] {
          return function->sizes({dimensions, dimension_count});
        },
        "cannot run {}", given(function, "function")->plan().name);
  });
}

lmc_status* lmc_function_forward(lmc_function* function, const lmc_call* call) {
  return run(function, call, /*is_backward=*/false);
}

lmc_status* lmc_function_backward(lmc_function* function, const lmc_call* call) {
  return run(function, call, /*is_backward=*/true);
}

lmc_status* lmc_function_check(lmc_function* function, int32_t wait) {
  return guarded([&] { given(function, "function")->check(wait != 0); });
}
