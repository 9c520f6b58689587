#include "tests/harness/caller_memory.h"

#include <algorithm>
#include <cstring>
#include <new>

#include "support/error.h"
#include "support/shared_library.h"

namespace lmc::testing {
namespace {

/// Calls the NVIDIA driver by name, so that these tests build without its headers.
template <class... Arguments>
void call(const char* name, Arguments... arguments) {
  static const SharedLibrary kDriver(
      {.title = "the NVIDIA driver", .sonames = {"libcuda.so.1"}, .in_toolkit = false});
  int (*function)(Arguments...) = nullptr;
  kDriver.bind(function, name);
  if (const int status = function(arguments...)) throw Error("{} failed with {}", name, status);
}

void use_first_gpu() {
  static void* context = nullptr;
  if (context == nullptr) {
    int device = 0;
    call("cuInit", 0U);
    call("cuDeviceGet", &device, 0);
    call("cuDevicePrimaryCtxRetain", &context, device);
  }
  call("cuCtxSetCurrent", context);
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
  call(is_gpu ? "cuMemAlloc_v2" : "cuMemAllocHost_v2", &data, bytes);
  return {data, [is_gpu](char* each) { call(is_gpu ? "cuMemFree_v2" : "cuMemFreeHost", each); }};
}

void copy(Where where, char* target, const char* source, size_t bytes) {
  if (where != Where::kGpu) {
    std::memcpy(target, source, bytes);
  } else if (bytes > 0) {
    call("cuMemcpy", target, source, bytes);
    call("cuCtxSynchronize");
  }
}

}  // namespace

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

}  // namespace lmc::testing
