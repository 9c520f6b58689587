#pragma once

#include <memory>
#include <string_view>

#include "runtime/core/plan.h"
#include "runtime/cuda/driver.h"

namespace lmc::runtime::cuda {

/// Convolutions and their gradients through cuDNN, by algorithms that give the same bits in every
/// run.
class Convolutions {
 public:
  virtual ~Convolutions() = default;

  /// The first call for a form or a lane allocates its workspace: make those outside a capture.
  virtual void enqueue(const Convolution& convolution, const Site& site) = 0;

  /// These two leave the workspace to the caller.
  virtual int64_t workspace_bytes(const Convolution& convolution, uint32_t lane) = 0;
  virtual void enqueue(const Convolution& convolution, const Site& site, CUdeviceptr workspace) = 0;
};

#ifdef LMC_HAVE_CUDNN
std::unique_ptr<Convolutions> load_convolutions(Precision precision, std::string_view needed_by);
#else
inline std::unique_ptr<Convolutions> load_convolutions(Precision, std::string_view needed_by) {
  throw Error(
      "this build of lmc has no cuDNN support\n"
      "  needed by: {}\n"
      "  to fix:    install cuDNN 9 with its headers and build lmc again",
      needed_by);
}
#endif

}  // namespace lmc::runtime::cuda
