#include "runtime/core/function.h"

#include <algorithm>

#include "support/error.h"

namespace lmc::runtime {
namespace {

uintptr_t address_of(const void* pointer, int64_t bytes, int64_t alignment, std::string_view name) {
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  if (bytes > 0 && address == 0) throw Error("'{}' is null, and needs {} bytes", name, bytes);
  if (bytes > 0 && address % alignment != 0)
    throw Error("'{}' must start at a multiple of {} bytes", name, alignment);
  return address;
}

}  // namespace

Function::Function(const Plan& plan, const lmc_options& options)
    : plan_(plan), launcher_(make_launcher(plan, options)), bases_(plan.base_count) {
  for (const Entry& entry : plan.entries)
    workspace_bytes_.push_back(entry.workspace.bytes + launcher_->adopt(entry));
  workspace_bytes_.resize(2);
}

lmc_call_sizes Function::sizes() {
  return {plan_.saved.value().bytes, workspace_bytes_[0], workspace_bytes_[1]};
}

void Function::call(const lmc_call& call, bool is_backward) {
  const size_t position = is_backward ? 1 : 0;
  if (position >= plan_.entries.size())
    throw Error("it has no backward call: name that call's outputs with `--later`");
  const Entry& entry = plan_.entries[position];
  if (call.tensor_count != entry.inputs.size() + entry.outputs.size()) {
    throw Error("@{} has {} and {}, but the call has {}", entry.name,
                counted(std::ssize(entry.inputs), "input"),
                counted(std::ssize(entry.outputs), "output"),
                counted(static_cast<int64_t>(call.tensor_count), "tensor"));
  }
  // The CPU's vectors need less, and its allocators give less.
  const bool is_on_cpu = plan_.device == DeviceKind::kCpu;
  const int64_t alignment = is_on_cpu ? kTensorAlignment : kBufferAlignment;

  const std::scoped_lock lock(mutex_);
  const Footprint& saved = plan_.saved.value();
  std::ranges::fill(bases_, 0);
  bases_[plan_.fault_base] = launcher_->fault_address();
  bases_[kSaved] = address_of(call.saved, saved.bytes, alignment, "saved");
  bases_[kWorkspace] =
      address_of(call.workspace, workspace_bytes_[position], alignment, "workspace");
  const void* const* pointer = call.tensors;
  for (const std::vector<uint32_t>* ports : {&entry.inputs, &entry.outputs}) {
    for (const uint32_t port : *ports) {
      const Tensor& tensor = plan_.tensors[port];
      bases_[kFirstExternal + tensor.buffer] =
          address_of(*pointer++, tensor.range.bytes, kTensorAlignment, tensor.name);
    }
  }
  launcher_->launch({entry, bases_, is_backward ? 0 : saved.cleared_bytes, call.stream});
  if (is_on_cpu) report_fault();
}

void Function::check(bool waits) {
  const std::scoped_lock lock(mutex_);
  if (waits) launcher_->wait();
  report_fault();
}

void Function::report_fault() {
  volatile Fault& fault = launcher_->fault();
  if (fault.number == 0) return;
  launcher_->wait();  // A kernel writes the value after the number.
  const Fault found{fault.number, fault.value};
  fault.number = 0;
  throw Error("{}", fault_message(plan_, found));
}

}  // namespace lmc::runtime
