#include "runtime/cuda/kernels.h"

#include <algorithm>

#include "runtime/core/error_context.h"

namespace lmc::runtime::cuda {
namespace {

constexpr uint32_t kMaxPortableCluster = 8;

CUfunction load_function(CUmodule module, const Kernel& kernel) {
  const Driver& cu = driver();
  CUfunction function = nullptr;
  cu.cuModuleGetFunction(&function, module, kernel.symbol.c_str());
  // The limit is only ever raised, as two kernels of a plan may be one function.
  constexpr CUfunction_attribute kSharedLimit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  int limit = 0;
  cu.cuFuncGetAttribute(&limit, kSharedLimit, function);
  if (int64_t{kernel.shared_bytes} > limit) {
    cu.cuFuncSetAttribute(function, kSharedLimit, static_cast<int>(kernel.shared_bytes));
  }
  if (kernel.cluster > kMaxPortableCluster) {
    cu.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
  }
  return function;
}

using Attributes = std::vector<CUlaunchAttribute>;

Attributes cluster_attributes(const Kernel& kernel) {
  if (kernel.cluster == 1) return {};
  return {{.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
           .value = {.clusterDim = {kernel.cluster, 1, 1}}}};
}

/// The blocks of one cluster always start together. More than that need a cooperative launch.
Attributes launch_attributes(const Kernel& kernel, const Launch& launch) {
  Attributes attributes = cluster_attributes(kernel);
  if (kernel.co_resident && launch.blocks > kernel.cluster) {
    attributes.push_back({.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value = {.cooperative = 1}});
  }
  if (launch.starts_early) {
    attributes.push_back({.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                          .value = {.programmaticStreamSerializationAllowed = 1}});
  }
  return attributes;
}

/// The result points to `attributes`.
CUlaunchConfig configure(const Kernel& kernel, int64_t blocks, CUstream stream,
                         Attributes& attributes) {
  return {.gridDimX = static_cast<unsigned>(blocks),
          .gridDimY = 1,
          .gridDimZ = 1,
          .blockDimX = kernel.threads,
          .blockDimY = 1,
          .blockDimZ = 1,
          .sharedMemBytes = kernel.shared_bytes,
          .hStream = stream,
          .attrs = attributes.data(),
          .numAttrs = static_cast<unsigned>(attributes.size())};
}

int64_t resident_blocks(const Kernel& kernel, CUfunction function, int multiprocessors) {
  int count = 0;
  if (kernel.cluster > 1) {
    Attributes attributes = cluster_attributes(kernel);
    const CUlaunchConfig config = configure(kernel, kernel.blocks, nullptr, attributes);
    const CUresult status =
        driver().cuOccupancyMaxActiveClusters.unchecked(&count, function, &config);
    if (status == CUDA_ERROR_INVALID_CLUSTER_SIZE) return 0;
    if (status != CUDA_SUCCESS)
      throw Error("cuOccupancyMaxActiveClusters failed: {}", explain(status));
    return int64_t{count} * kernel.cluster;
  }
  driver().cuOccupancyMaxActiveBlocksPerMultiprocessor(
      &count, function, static_cast<int>(kernel.threads), kernel.shared_bytes);
  return int64_t{count} * multiprocessors;
}

}  // namespace

// The driver answers only for a kernel, so this loads one that does nothing.
int largest_cluster(const Gpu& gpu) {
  if (gpu.attribute(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH) == 0) return 1;
  const PrimaryContext context(gpu.device);
  const PrimaryContext::Scope scope(context);
  const Owned<CUmodule> module =
      create(driver().cuModuleLoadData, driver().cuModuleUnload,
             ".version 7.8\n.target sm_90\n.address_size 64\n.visible .entry idle() { ret; }\n");
  Kernel idle;
  idle.symbol = "idle";
  idle.cluster = 2 * kMaxPortableCluster;
  idle.blocks = idle.cluster;
  idle.threads = 256;
  idle.shared_bytes = gpu.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  Attributes none;
  const CUlaunchConfig config = configure(idle, idle.blocks, nullptr, none);
  int blocks = 0;
  driver().cuOccupancyMaxPotentialClusterSize(&blocks, load_function(module.get(), idle), &config);
  return std::max(blocks, 1);
}

Kernels::Kernels(const Plan& plan, const lmc_gpu_info& gpu) : plan_(plan), gpu_(gpu) {
  for (const std::string_view code : plan.binaries) {
    const std::string aligned(code);
    modules_.push_back(create(driver().cuModuleLoadData, driver().cuModuleUnload, aligned.c_str()));
  }
  for (const Kernel& kernel : plan.kernels) {
    CUmodule module = modules_[kernel.binary].get();
    functions_.push_back(
        in_context([&] { return load_function(module, kernel); }, "kernel {}", kernel.symbol));
  }
}

void Kernels::check_residency(const Launch& launch) const {
  const Kernel& kernel = plan_.kernels[launch.kernel];
  if (kernel.blocks == 0 || (!kernel.co_resident && kernel.cluster == 1)) return;
  const int64_t room = resident_blocks(kernel, functions_[launch.kernel], gpu_.multiprocessors);
  if ((kernel.co_resident ? kernel.blocks : kernel.cluster) <= room) return;
  const std::string cause =
      room == 0 && kernel.cluster > 1
          ? strf("this GPU cannot hold a cluster of {} of its blocks", kernel.cluster)
          : strf("its {} blocks{} must all be on the GPU at once, and this one holds {}",
                 kernel.blocks,
                 kernel.cluster > 1 ? strf(", in clusters of {},", kernel.cluster) : "", room);
  throw Error(
      "{}\n  to fix:    compile the model on this machine, for `--target cuda:sm_{}:{}`, or with "
      "`--scan stepwise`",
      cause, gpu_.architecture, gpu_.multiprocessors);
}

void Kernels::enqueue(const Launch& launch, const Site& site) const {
  const Kernel& kernel = plan_.kernels[launch.kernel];
  if (launch.blocks == 0) return;
  std::vector<CUdeviceptr> arguments;
  for (const View& view : launch.arguments) arguments.push_back(site.address(view));
  std::vector<void*> pointers;
  for (CUdeviceptr& argument : arguments) pointers.push_back(&argument);
  Attributes attributes = launch_attributes(kernel, launch);
  const CUlaunchConfig config = configure(kernel, launch.blocks, site.stream, attributes);
  driver().cuLaunchKernelEx(&config, functions_[launch.kernel], pointers.data(), nullptr);
}

}  // namespace lmc::runtime::cuda
