#include "runtime/core/function.h"

#include <algorithm>

#include "support/error.h"

namespace lmc::runtime {
namespace {

constexpr size_t kRememberedShapes = 256;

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
  // What cannot run says so now.
  shape_of(std::vector<int64_t>(plan.bounded.size(), 1));
}

void Function::check_dimensions(std::span<const int64_t> dimensions) const {
  if (dimensions.size() != plan_.bounded.size()) {
    throw Error("its bounded dimensions are [{}], but the call has {}", join(plan_.bounded, ","),
                counted(std::ssize(dimensions), "dimension"));
  }
  for (size_t i = 0; const std::string& name : plan_.bounded) {
    const int64_t value = dimensions[i++];
    if (const int64_t bound = plan_.dimensions.at(name); value < 1 || value > bound)
      throw Error("{} is {}, outside 1 to its bound of {}", name, value, bound);
  }
}

const Function::Shape& Function::shape_of(std::span<const int64_t> dimensions) {
  const auto known = std::ranges::find_if(shapes_, [&](const Shape& shape) {
    return std::ranges::equal(shape.dimensions, dimensions);
  });
  if (known != shapes_.end()) {
    shapes_.splice(shapes_.begin(), shapes_, known);
    return *known;
  }
  check_dimensions(dimensions);
  if (shapes_.size() == kRememberedShapes) forget(std::prev(shapes_.end()));
  shapes_.push_front({{dimensions.begin(), dimensions.end()}, read_plan_at(plan_, dimensions)});
  Shape& shape = shapes_.front();
  try {
    for (size_t i = 0; const Entry& entry : shape.plan.entries)
      shape.workspace_bytes.at(i++) = entry.workspace.bytes + launcher_->adopt(entry);
  } catch (...) {
    forget(shapes_.begin());
    throw;
  }
  return shape;
}

void Function::forget(std::list<Shape>::iterator shape) {
  for (const Entry& entry : shape->plan.entries) launcher_->forget(entry);
  shapes_.erase(shape);
}

lmc_call_sizes Function::sizes(std::span<const int64_t> dimensions) {
  const std::scoped_lock lock(mutex_);
  const Shape& shape = shape_of(dimensions);
  return {shape.plan.saved.value().bytes, shape.workspace_bytes[0], shape.workspace_bytes[1]};
}

void Function::call(const lmc_call& call, bool is_backward) {
  const size_t position = is_backward ? 1 : 0;
  if (position >= plan_.entries.size())
    throw Error("it has no backward call: name that call's outputs with `--later`");
  const std::scoped_lock lock(mutex_);
  const Shape& shape = shape_of({call.dimensions, call.dimension_count});
  const Entry& entry = shape.plan.entries[position];
  if (call.tensor_count != entry.inputs.size() + entry.outputs.size()) {
    throw Error("@{} has {} and {}, but the call has {}", entry.name,
                counted(std::ssize(entry.inputs), "input"),
                counted(std::ssize(entry.outputs), "output"),
                counted(static_cast<int64_t>(call.tensor_count), "tensor"));
  }
  // The CPU's vectors need less, and its allocators give less.
  const bool is_on_cpu = plan_.device == DeviceKind::kCpu;
  const int64_t alignment = is_on_cpu ? kTensorAlignment : kBufferAlignment;

  const Footprint& saved = shape.plan.saved.value();
  std::ranges::fill(bases_, 0);
  bases_[plan_.fault_base] = launcher_->fault_address();
  bases_[kSaved] = address_of(call.saved, saved.bytes, alignment, "saved");
  bases_[kWorkspace] =
      address_of(call.workspace, shape.workspace_bytes[position], alignment, "workspace");
  const void* const* pointer = call.tensors;
  for (const std::vector<uint32_t>* ports : {&entry.inputs, &entry.outputs}) {
    for (const uint32_t port : *ports) {
      const Tensor& tensor = shape.plan.tensors[port];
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
