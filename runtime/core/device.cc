#include "runtime/core/device.h"

#include "runtime/core/launcher.h"
#include "runtime/cpu/cpu_device.h"
#include "runtime/cpu/cpu_launcher.h"
#include "runtime/ranks/rank_check.h"
#include "support/error.h"

#ifdef LMC_HAVE_CUDA
#include "runtime/cuda/cuda_device.h"
#include "runtime/cuda/cuda_launcher.h"
#endif

namespace lmc::runtime {

#ifndef LMC_HAVE_CUDA
namespace {

[[noreturn]] void refuse_cuda() {
  throw Error(
      "this build of lmc has no CUDA support\n"
      "  to fix:    install the CUDA 13 toolkit and build lmc again with -DLMC_CUDA=ON,\n"
      "             or compile the model with `--target cpu`");
}

std::unique_ptr<Device> make_cuda_device(const Plan&, int, World&) { refuse_cuda(); }
std::unique_ptr<Launcher> make_cuda_launcher(const Plan&, int) { refuse_cuda(); }
lmc_gpu_info query_cuda_gpu(int) { refuse_cuda(); }
int largest_cuda_cluster(int) { refuse_cuda(); }

}  // namespace
#endif

std::unique_ptr<Device> make_device(const Plan& plan, const lmc_options& options, World& world) {
  if (plan.saved)
    throw Error("it is stateless, so it has no instance: run it through lmc_function_create");
  check_rank(plan, world);
  return plan.device == DeviceKind::kCpu ? make_cpu_device(plan, options.threads, world)
                                         : make_cuda_device(plan, options.gpu, world);
}

std::unique_ptr<Launcher> make_launcher(const Plan& plan, const lmc_options& options) {
  if (!plan.saved)
    throw Error("it keeps its tensors in an instance: compile the model with `--stateless`");
  return plan.device == DeviceKind::kCpu ? make_cpu_launcher(plan, options.threads)
                                         : make_cuda_launcher(plan, options.gpu);
}

lmc_gpu_info query_gpu(int ordinal) { return query_cuda_gpu(ordinal); }

int largest_cluster(int ordinal) { return largest_cuda_cluster(ordinal); }

}  // namespace lmc::runtime
