#include "tools/check/stateless_plan.h"

#include <algorithm>

#include "runtime/core/dtype.h"

namespace lmc {

std::string encode(const Elements& elements, lmc_dtype dtype) {
  std::string bytes(elements.size() * runtime::size_of(dtype), '\0');
  if (runtime::is_float(dtype)) {
    runtime::convert(elements.data(), LMC_F64, bytes.data(), dtype, std::ssize(elements));
  } else if (dtype == LMC_BOOL) {
    std::ranges::transform(elements, bytes.begin(), [](double x) { return x != 0; });
  } else {
    const std::vector<int64_t> integers(elements.begin(), elements.end());
    runtime::convert(integers.data(), LMC_I64, bytes.data(), dtype, std::ssize(elements));
  }
  return bytes;
}

Elements decode(const std::string& bytes, lmc_dtype dtype) {
  Elements elements(bytes.size() / runtime::size_of(dtype));
  runtime::convert(bytes.data(), dtype, elements.data(), LMC_F64, std::ssize(elements));
  return elements;
}

void enqueue_call(const lmc_plan& plan, lmc_function& function, size_t entry, lmc_call call,
                  const std::function<const void*(const std::string&)>& find) {
  const char* name = lmc_plan_entry_name(&plan, entry);
  std::vector<const void*> tensors;
  for (const auto port : {lmc_plan_entry_input, lmc_plan_entry_output}) {
    for (size_t i = 0; const lmc_tensor_info* info = port(&plan, name, i); ++i)
      tensors.push_back(find(info->name));
  }
  call.tensors = tensors.data();
  call.tensor_count = tensors.size();
  check((entry == 0 ? lmc_function_forward : lmc_function_backward)(&function, &call));
}

StatelessPlan::StatelessPlan(PlanHandle plan)
    : plan_(std::move(plan)),
      where_(where_tensors_lie(*plan_)),
      function_(create_function(*plan_, /*threads=*/0)) {
  for (size_t i = 0; const lmc_tensor_info* info = lmc_plan_tensor(plan_.get(), i); ++i)
    tensors_.try_emplace(info->name, where_, info->bytes);
}

void StatelessPlan::write(const std::string& tensor, const Elements& elements) {
  tensors_.at(tensor).write(0, encode(elements, dtype_of(tensor)));
}

void StatelessPlan::run(const std::string& /*entry*/) {
  std::vector<int64_t> bounds;
  while (const char* name = lmc_plan_bounded_dimension(plan_.get(), bounds.size()))
    bounds.push_back(lmc_plan_dimension(plan_.get(), name));
  lmc_call_sizes sizes{};
  check(lmc_function_sizes(function_.get(), bounds.data(), bounds.size(), &sizes));
  const CallerMemory saved(where_, sizes.saved_bytes);
  const CallerMemory workspace(
      where_, std::max(sizes.forward_workspace_bytes, sizes.backward_workspace_bytes));
  const lmc_call call{.size = sizeof call,
                      .dimensions = bounds.data(),
                      .dimension_count = bounds.size(),
                      .saved = saved.data(),
                      .workspace = workspace.data()};
  for (size_t entry = 0; entry < lmc_plan_entry_count(plan_.get()); ++entry) {
    enqueue_call(*plan_, *function_, entry, call,
                 [&](const std::string& name) { return tensors_.at(name).data(); });
    check(lmc_function_check(function_.get(), /*wait=*/1));
  }
}

Elements StatelessPlan::read(const std::string& tensor) {
  const CallerMemory& memory = tensors_.at(tensor);
  return decode(memory.read(0, memory.size()), dtype_of(tensor));
}

lmc_dtype StatelessPlan::dtype_of(const std::string& tensor) const {
  return lmc_plan_find_tensor(plan_.get(), tensor.c_str())->dtype;
}

}  // namespace lmc
