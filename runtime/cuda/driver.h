#pragma once

#include <cuda.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "runtime/core/plan.h"
#include "runtime/cuda/library_call.h"

namespace lmc::runtime::cuda {

template <>
std::string explain(CUresult status);

struct Driver {
  SharedLibrary library;
  LMC_LIBRARY_CALL(cuInit);
  LMC_LIBRARY_CALL(cuGetErrorName);
  LMC_LIBRARY_CALL(cuGetErrorString);
  LMC_LIBRARY_CALL(cuDeviceGetCount);
  LMC_LIBRARY_CALL(cuDeviceGet);
  LMC_LIBRARY_CALL(cuDeviceGetName);
  LMC_LIBRARY_CALL(cuDeviceGetAttribute);
  LMC_LIBRARY_CALL(cuDeviceTotalMem);
  LMC_LIBRARY_CALL(cuDevicePrimaryCtxRetain);
  LMC_LIBRARY_CALL(cuDevicePrimaryCtxRelease);
  LMC_LIBRARY_CALL(cuCtxPushCurrent);
  LMC_LIBRARY_CALL(cuCtxPopCurrent);
  LMC_LIBRARY_CALL(cuCtxGetStreamPriorityRange);
  LMC_LIBRARY_CALL(cuMemGetInfo);
  LMC_LIBRARY_CALL(cuMemAlloc);
  LMC_LIBRARY_CALL(cuMemFree);
  LMC_LIBRARY_CALL(cuMemHostAlloc);
  LMC_LIBRARY_CALL(cuMemFreeHost);
  LMC_LIBRARY_CALL(cuPointerGetAttribute);
  LMC_LIBRARY_CALL(cuMemcpyHtoDAsync);
  LMC_LIBRARY_CALL(cuMemcpyDtoHAsync);
  LMC_LIBRARY_CALL(cuMemcpyDtoDAsync);
  LMC_LIBRARY_CALL(cuMemsetD8Async);
  LMC_LIBRARY_CALL(cuStreamCreateWithPriority);
  LMC_LIBRARY_CALL(cuStreamDestroy);
  LMC_LIBRARY_CALL(cuStreamSynchronize);
  LMC_LIBRARY_CALL(cuStreamWaitEvent);
  LMC_LIBRARY_CALL(cuStreamBeginCapture);
  LMC_LIBRARY_CALL(cuStreamEndCapture);
  LMC_LIBRARY_CALL(cuStreamIsCapturing);
  LMC_LIBRARY_CALL(cuThreadExchangeStreamCaptureMode);
  LMC_LIBRARY_CALL(cuEventCreate);
  LMC_LIBRARY_CALL(cuEventDestroy);
  LMC_LIBRARY_CALL(cuEventRecord);
  LMC_LIBRARY_CALL(cuEventRecordWithFlags);
  LMC_LIBRARY_CALL(cuEventSynchronize);
  LMC_LIBRARY_CALL(cuEventElapsedTime);
  LMC_LIBRARY_CALL(cuGraphDestroy);
  LMC_LIBRARY_CALL(cuGraphInstantiate);
  LMC_LIBRARY_CALL(cuGraphExecDestroy);
  LMC_LIBRARY_CALL(cuGraphUpload);
  LMC_LIBRARY_CALL(cuGraphLaunch);
  LMC_LIBRARY_CALL(cuModuleLoadData);
  LMC_LIBRARY_CALL(cuModuleUnload);
  LMC_LIBRARY_CALL(cuModuleGetFunction);
  LMC_LIBRARY_CALL(cuFuncGetAttribute);
  LMC_LIBRARY_CALL(cuFuncSetAttribute);
  LMC_LIBRARY_CALL(cuOccupancyMaxActiveBlocksPerMultiprocessor);
  LMC_LIBRARY_CALL(cuOccupancyMaxActiveClusters);
  LMC_LIBRARY_CALL(cuOccupancyMaxPotentialClusterSize);
  LMC_LIBRARY_CALL(cuLaunchKernelEx);
};

/// Loads the driver on the first call that succeeds.
const Driver& driver(std::string_view needed_by = "a GPU");

struct Gpu {
  CUdevice device;
  lmc_gpu_info info;

  int attribute(CUdevice_attribute which) const;
};

/// Starts the driver. Throws Error if it is absent or too old, or has no such GPU.
Gpu find_gpu(int ordinal, std::string_view needed_by);

/// The same, and throws Error unless the plan's code runs on it.
Gpu find_gpu_for(const Plan& plan, int ordinal);

/// The context that the CUDA runtime, and so NVIDIA's libraries and the caller, use on a GPU.
class PrimaryContext {
 public:
  /// Makes the context current on this thread, then brings back the caller's.
  class Scope {
   public:
    explicit Scope(const PrimaryContext& context);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();
  };

  explicit PrimaryContext(CUdevice device);

 private:
  Owned<CUcontext> context_;
};

class DeviceMemory {
 public:
  DeviceMemory() = default;
  /// Throws Error, naming the `purpose`, if there is no room.
  DeviceMemory(size_t bytes, std::string_view purpose);

  size_t size() const { return bytes_; }
  /// Null if the size is 0.
  void* pointer() const { return memory_.get(); }
  CUdeviceptr address() const { return reinterpret_cast<CUdeviceptr>(pointer()); }

 private:
  size_t bytes_ = 0;
  Owned<void*> memory_;
};

/// Where and when a command is enqueued.
struct Site {
  Bases bases;
  Iterations iterations;
  uint32_t lane;  ///< commands of one lane never overlap, so they can share a workspace
  CUstream stream;

  CUdeviceptr address(const View& view) const { return view.address(bases, iterations); }
  void* pointer(const View& view) const { return reinterpret_cast<void*>(address(view)); }
};

}  // namespace lmc::runtime::cuda
