#include "tools/check/caller_memory.h"

#include <algorithm>
#include <cstring>
#include <new>

#include "tools/check/driver.h"

namespace lmc {
namespace {

void use_first_gpu() {
  static void* context = nullptr;
  if (context == nullptr) {
    int device = 0;
    call_driver("cuInit", 0U);
    call_driver("cuDeviceGet", &device, 0);
    call_driver("cuDevicePrimaryCtxRetain", &context, device);
  }
  call_driver("cuCtxSetCurrent", context);
}

std::shared_ptr<char> allocate(Where where, size_t bytes) {
  static constexpr std::align_val_t kAlignment{256};
  if (where == Where::kHost) {
    return {static_cast<char*>(operator new(bytes, kAlignment)),
            [](char* data) { operator delete(data, kAlignment); }};
  }
  use_first_gpu();
  const bool is_gpu = where == Where::kGpu;
  char* data = nullptr;
  call_driver(is_gpu ? "cuMemAlloc_v2" : "cuMemAllocHost_v2", &data, bytes);
  return {data,
          [is_gpu](char* each) { call_driver(is_gpu ? "cuMemFree_v2" : "cuMemFreeHost", each); }};
}

void copy(Where where, char* target, const char* source, size_t bytes) {
  if (where != Where::kGpu) {
    std::memcpy(target, source, bytes);
  } else if (bytes > 0) {
    call_driver("cuMemcpy", target, source, bytes);
    call_driver("cuCtxSynchronize");
  }
}

}  // namespace

Where where_tensors_lie(const lmc_plan& plan) {
  return lmc_plan_device(&plan) == std::string_view("cpu") ? Where::kHost : Where::kGpu;
}

CallerMemory::CallerMemory(Where where, int64_t bytes)
    : where_(where), size_(bytes), data_(allocate(where, std::max<int64_t>(bytes, 1))) {}

void CallerMemory::write(int64_t offset, std::string_view bytes) const {
  copy(where_, data() + offset, bytes.data(), bytes.size());
}

std::string CallerMemory::read(int64_t offset, int64_t bytes) const {
  std::string content(bytes, '\0');
  copy(where_, content.data(), data() + offset, bytes);
  return content;
}

}  // namespace lmc
