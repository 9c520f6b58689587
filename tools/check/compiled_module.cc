#include "tools/check/compiled_module.h"

#include <numeric>

#include "compiler/driver/compile.h"
#include "support/error.h"

namespace lmc {
namespace {

int64_t count(const lmc_tensor_info& info) {
  return std::reduce(info.shape, info.shape + info.rank, int64_t{1}, std::multiplies());
}

template <class Number>
lmc_view dense_view(const std::vector<Number>& numbers, lmc_dtype dtype,
                    const lmc_tensor_info& info) {
  if (std::ssize(numbers) != count(info)) {
    throw Error("'{}' has {} elements, not {}", info.name, count(info), numbers.size());
  }
  lmc_view view{.data = numbers.data(), .memory = LMC_HOST, .dtype = dtype, .rank = info.rank};
  int64_t stride = sizeof(Number);
  for (int axis = info.rank; axis-- > 0;) {
    view.shape[axis] = info.shape[axis];
    view.byte_strides[axis] = stride;
    stride *= info.shape[axis];
  }
  return view;
}

}  // namespace

CompiledModule::CompiledModule(PlanHandle plan, int threads)
    : plan_(std::move(plan)), instance_(create_instance(*plan_, threads)) {}

CompiledModule::CompiledModule(Module module, const CompileOptions& options)
    : CompiledModule(load_plan(compile(std::move(module), options).plan, "the new plan")) {}

void CompiledModule::write(const std::string& tensor, const Elements& elements) {
  const lmc_tensor_info& info = find(tensor);
  const auto copy = [&](const auto& numbers, lmc_dtype dtype) {
    const lmc_view view = dense_view(numbers, dtype, info);
    check(lmc_write(instance_.get(), tensor.c_str(), &view));
  };
  if (info.dtype == LMC_I32 || info.dtype == LMC_I64) {
    copy(std::vector<int64_t>(elements.begin(), elements.end()), LMC_I64);
  } else if (info.dtype == LMC_BOOL) {
    copy(std::vector<uint8_t>(elements.begin(), elements.end()), LMC_BOOL);
  } else {
    copy(elements, LMC_F64);
  }
}

void CompiledModule::run(const std::string& entry) {
  check(lmc_run(instance_.get(), entry.c_str()));
}

Elements CompiledModule::read(const std::string& tensor) {
  Elements elements(count(find(tensor)));
  check(lmc_read_f64(instance_.get(), tensor.c_str(), elements.data(), elements.size()));
  return elements;
}

void CompiledModule::load_weights(const std::string& path) {
  check(lmc_load_weights(instance_.get(), path.c_str()));
}

const lmc_tensor_info& CompiledModule::find(const std::string& tensor) const {
  const lmc_tensor_info* info = lmc_plan_find_tensor(plan_.get(), tensor.c_str());
  if (!info) throw Error("the plan has no tensor '{}'", tensor);
  return *info;
}

}  // namespace lmc
