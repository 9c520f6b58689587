#include "runtime/cuda/driver.h"

#include "runtime/core/gpu_architecture.h"

namespace lmc::runtime::cuda {
namespace {

std::string_view cure_for_start(CUresult status) {
  switch (status) {
    case CUDA_ERROR_NO_DEVICE:
      return "check CUDA_VISIBLE_DEVICES; a container must be started with its GPUs";
    case CUDA_ERROR_STUB_LIBRARY:
      return "take the toolkit's `stubs` directory out of LD_LIBRARY_PATH";
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
      return "restart the machine, whose kernel still runs an earlier driver";
    default:
      return "see what `nvidia-smi` reports, or compile the model with `--target cpu`";
  }
}

}  // namespace

template <>
std::string explain(CUresult status) {
  const char* name = nullptr;
  const char* meaning = nullptr;
  driver().cuGetErrorName.unchecked(status, &name);
  driver().cuGetErrorString.unchecked(status, &meaning);
  if (name == nullptr || meaning == nullptr) return strf("error {}", static_cast<int>(status));
  return strf("{} ({})", meaning, name);
}

const Driver& driver(std::string_view needed_by) {
  // Never destroyed, since an instance may be destroyed while the process exits.
  static const auto* const table =
      new Driver{SharedLibrary(request_for(NvidiaLibrary::kDriver, needed_by))};
  return *table;
}

int Gpu::attribute(CUdevice_attribute which) const {
  int value = 0;
  driver().cuDeviceGetAttribute(&value, which, device);
  return value;
}

Gpu find_gpu(int ordinal, std::string_view needed_by) {
  const Driver& cu = driver(needed_by);
  if (const CUresult status = cu.cuInit.unchecked(0); status != CUDA_SUCCESS) {
    throw Error("the NVIDIA driver could not start: {}\n  to fix:    {}", explain(status),
                cure_for_start(status));
  }
  int count = 0;
  cu.cuDeviceGetCount(&count);
  if (ordinal < 0 || ordinal >= count) {
    throw Error("there is no GPU {}: this process sees {}, numbered from 0", ordinal, count);
  }

  Gpu gpu{};
  cu.cuDeviceGet(&gpu.device, ordinal);
  cu.cuDeviceGetName(gpu.info.name, sizeof gpu.info.name - 1, gpu.device);
  gpu.info.architecture = 10 * gpu.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                          gpu.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  gpu.info.multiprocessors = gpu.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  size_t memory_bytes = 0;
  cu.cuDeviceTotalMem(&memory_bytes, gpu.device);
  gpu.info.memory_bytes = static_cast<int64_t>(memory_bytes);
  return gpu;
}

Gpu find_gpu_for(const Plan& plan, int ordinal) {
  const Gpu gpu = find_gpu(ordinal, strf("a plan for cuda:{}", plan.architecture));
  if (runs_on_gpu(plan.architecture, gpu.info.architecture)) return gpu;
  throw Error("it was compiled for {}, and the {} is sm_{}: compile the model with `--target cuda`",
              plan.architecture, std::string_view(gpu.info.name), gpu.info.architecture);
}

PrimaryContext::PrimaryContext(CUdevice device) {
  CUcontext context = nullptr;
  driver().cuDevicePrimaryCtxRetain(&context, device);
  context_ = {context,
              [device](CUcontext) { driver().cuDevicePrimaryCtxRelease.unchecked(device); }};
}

PrimaryContext::Scope::Scope(const PrimaryContext& context) {
  driver().cuCtxPushCurrent(context.context_.get());
}

PrimaryContext::Scope::~Scope() {
  CUcontext popped = nullptr;
  driver().cuCtxPopCurrent.unchecked(&popped);
}

DeviceMemory::DeviceMemory(size_t bytes, std::string_view purpose) : bytes_(bytes) {
  if (bytes == 0) return;
  CUdeviceptr address = 0;
  const CUresult status = driver().cuMemAlloc.unchecked(&address, bytes);
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    size_t free = 0;
    size_t total = 0;
    driver().cuMemGetInfo(&free, &total);
    throw Error(
        "there is no room for {} of {}: {} of the GPU's {} are free\n"
        "  to fix:    stop what else uses the GPU, or compile with a lower --memory-budget or "
        "batch",
        purpose, byte_count(bytes), byte_count(free), byte_count(total));
  }
  if (status != CUDA_SUCCESS) throw Error("cuMemAlloc failed for {}: {}", purpose, explain(status));
  memory_ = {reinterpret_cast<void*>(address),
             [address](void*) { driver().cuMemFree.unchecked(address); }};
}

}  // namespace lmc::runtime::cuda
